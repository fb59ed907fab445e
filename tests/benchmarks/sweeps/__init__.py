"""Each default model beside the simplest rival, in regimes that its assumptions lack."""

"""From each kind of counts to what a model sees: events, trials, offsets, failed libraries."""

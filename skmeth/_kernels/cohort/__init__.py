"""A prior on a level from the other samples of a cohort."""

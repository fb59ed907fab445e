"""The mathematics: arrays in, arrays out. Nothing here knows about AnnData or scikit-learn."""

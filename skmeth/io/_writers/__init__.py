"""Results as tracks and stores."""

"""From bisulfite reads, or the MM and ML tags of long reads, to calls of methylation."""

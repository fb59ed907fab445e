"""Count the reads of BAM and CRAM files."""

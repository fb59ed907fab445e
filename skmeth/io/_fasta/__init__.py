"""The reference genome, read from a FASTA file where it is needed, and never held whole."""

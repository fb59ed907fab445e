"""Files of methylation calls, one for each sample."""

"""Allele-specific methylation (Hu et al. 2013), as published and with learned parameters."""

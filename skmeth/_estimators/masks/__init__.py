"""Steps that take untrustworthy cells or sites out of the counts."""

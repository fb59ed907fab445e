"""Tables of counts with named columns, long or wide."""

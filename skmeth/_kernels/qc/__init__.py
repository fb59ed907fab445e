"""How samples compare with one another: docs/methods/qc.md."""

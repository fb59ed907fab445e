"""Check the samples of a study, before anything is concluded from them."""

from skmeth.qc._page import plot_samples
from skmeth.qc._table import check_samples

__all__ = ["check_samples", "plot_samples"]

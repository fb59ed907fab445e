"""Mixtures of read counts: as published, and with libraries of their own."""

from skmeth._kernels.mixture.published import Mixture, fit_mixture, mixing_weights

__all__ = ["Mixture", "fit_mixture", "mixing_weights"]

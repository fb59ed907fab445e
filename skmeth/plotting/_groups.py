"""The colour of each sample, by its group or its trait."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._extras import require
from skmeth._layout.labels import AUTO, Labels, by_sample, read_trait
from skmeth.plotting._canvas import COLOURS


class Palette(NamedTuple):
    colours: np.ndarray  # samples x RGBA
    key: dict[str, np.ndarray]  # the legend's labels and colours
    sides: np.ndarray  # each sample's group, or its half of a trait
    order: np.ndarray  # of the samples, by group or along the trait


def palette(groups: Labels | None, samples: pd.Index) -> Palette:
    """Without ``groups``, each sample is its own."""
    each = np.arange(len(samples))
    if groups is None:
        return _by_group(list(samples), each)
    trait = read_trait(by_sample(groups, samples, "groups").array, samples, AUTO, None)
    if trait.groups is not None:
        return _by_group(trait.groups, trait.sides)
    amount = trait.columns[:, 0]
    colours = _gradient((amount - amount.min()) / np.ptp(amount))
    key = {"lowest": colours[amount.argmin()], "highest": colours[amount.argmax()]}
    return Palette(colours, key, trait.sides, amount.argsort(kind="stable"))


def _by_group(names: list, sides: np.ndarray) -> Palette:
    if len(names) <= len(COLOURS):
        colours = require("matplotlib.colors").to_rgba_array(COLOURS)[: len(names)]
    else:
        colours = _gradient(np.linspace(0, 1, len(names)))
    key = dict(zip(map(str, names), colours, strict=True))
    return Palette(colours[sides], key, sides, sides.argsort(kind="stable"))


def _gradient(shares: np.ndarray) -> np.ndarray:
    return require("matplotlib").colormaps["viridis"](0.9 * shares)  # its last tenth is too pale

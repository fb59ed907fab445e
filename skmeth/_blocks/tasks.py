"""Blocks of sites, and the tasks that name them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeAlias, TypeVar

import numpy as np

Block: TypeAlias = dict[str, np.ndarray]  # named arrays whose last axis is sites or regions
Columns: TypeAlias = slice | np.ndarray
Detail = TypeVar("Detail")

# A block of this many cells fits a core's cache; a narrower one would cost more to start than run.
BLOCK_CELLS = 2**18
MIN_BLOCK_SITES = 2**12
# But with thousands of samples, as of single cells, memory comes first.
_MAX_CELLS = 2**21


@dataclass(frozen=True)
class Task(Generic[Detail]):
    """The sites that one call reads, how many columns it returns, and what else it must know."""

    columns: Columns
    width: int
    detail: Detail


def block_width(n_samples: int) -> int:
    width = max(BLOCK_CELLS // n_samples, MIN_BLOCK_SITES)
    return max(min(width, _MAX_CELLS // n_samples), 1)


def spans(n_sites: int, width: int) -> list[slice]:
    """Every site once, in order."""
    return [slice(a, b) for a, b in pairwise([*range(0, n_sites, width), n_sites])]


def take_columns(block: Block, columns: np.ndarray) -> Block:
    return {role: values.take(columns, axis=1) for role, values in block.items()}


def join_columns(blocks: Iterable[Block]) -> Block:
    """Join blocks along their last axis."""
    parts = list(blocks)
    return {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}

"""What every assay asks of its libraries: their reads, which failed, and which were seen before."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from skmeth._blocks.tasks import Block, Task, join_columns, take_columns
from skmeth._layout import keys
from skmeth._layout.counts import Counts, counted
from skmeth._layout.covered import map_sparse
from skmeth._layout.once import once

T = TypeVar("T")

# An empty library has failed once its fellows show that it should have had this many reads:
# Poisson chance then explains it twice in a billion.
_EXPECTED_READS = 20


class Survey(NamedTuple):
    """What one pass over all the counts shows."""

    totals: Block  # role: each sample's reads
    n_counted: np.ndarray  # each sample's counted cells

    def failed(self, *, min_cells: int = 0) -> np.ndarray:
        """Libraries without a control, or with no reads where the others show that is no chance.

        Where methylation takes reads away, only ``min_cells`` empty cells rule it out as the cause.
        """
        reads = self.totals[keys.TOTAL]
        alive = reads > 0
        depth = np.median(reads[alive] / self.n_counted[alive]) if alive.any() else np.inf
        expected = depth * np.maximum(self.n_counted, 1e-9)
        failed = ~alive & (expected >= _EXPECTED_READS) & (self.n_counted >= min_cells)
        if keys.MSPI in self.totals:
            failed |= self.totals[keys.MSPI] == 0
        return failed


class Reading(NamedTuple, Generic[T]):
    """All that is needed before the counts can be scored, from one pass over them."""

    survey: Survey
    chosen: Block  # the counts at some sites
    extras: list[T]  # by block


def survey(counts: Counts) -> Survey:
    return _once_surveyed(counts, lambda: _add_up(list(map_sparse(counts, _survey_block))))


def survey_and_take(
    counts: Counts, sites: np.ndarray, extra: Callable[[Block], T] | None = None
) -> Reading[T]:
    """``survey(counts)``, ``counts.take(sites)`` and ``counts.map(extra)``, in one pass."""
    name = "reading", sites.tobytes(), extra, *counts.matrices
    reading = once(name, counts.matrices.values(), partial(_read, counts, sites, extra))
    _once_surveyed(counts, lambda: reading.survey)  # so that a later survey needs no pass
    return reading


def _once_surveyed(counts: Counts, work: Callable[[], Survey]) -> Survey:
    return once(("survey", *counts.matrices), counts.matrices.values(), work)


def _read(counts: Counts, sites: np.ndarray, extra: Callable[[Block], T] | None) -> Reading[T]:
    wanted, back = np.unique(sites, return_inverse=True)
    tasks, first = [], 0
    for task in counts.tasks():
        low, high = np.searchsorted(wanted, [first, first + task.width])
        tasks.append(Task(task.columns, task.width, wanted[low:high] - first))
        first += task.width
    surveys, parts, extras = zip(*counts.map_tasks(partial(_read_block, extra), tasks), strict=True)
    return Reading(_add_up(surveys), take_columns(join_columns(parts), back), list(extras))


def _read_block(
    extra: Callable[[Block], T] | None, block: Block, sites: np.ndarray
) -> tuple[Survey, Block, T | None]:
    return _survey_block(block), take_columns(block, sites), extra(block) if extra else None


def _add_up(parts: Sequence[Survey]) -> Survey:
    roles = parts[0].totals
    return Survey(
        {role: np.sum([part.totals[role] for part in parts], axis=0) for role in roles},
        np.sum([part.n_counted for part in parts], axis=0),
    )


def _survey_block(block: Block) -> Survey:
    reads = block[keys.TOTAL]
    n_counted = np.full(reads.shape[0], reads.shape[1])
    if keys.GENOTYPE in block:
        mask = counted(block)
        totals = {keys.TOTAL: np.einsum("ij,ij->i", reads, mask)}
        n_counted = np.count_nonzero(mask, axis=1)
    else:
        totals = {keys.TOTAL: reads.sum(1)}
    if keys.MSPI in block:
        totals[keys.MSPI] = block[keys.MSPI].sum(1)
    return Survey(totals, n_counted)


def require_reads(counts: Counts, found: Survey) -> None:
    for role, totals in found.totals.items():
        if not totals.any():
            raise nothing_to_fit(counts, role)


def nothing_to_fit(counts: Counts, role: str) -> ValueError:
    where = " that has a genotype" if keys.GENOTYPE in counts.matrices else ""
    return ValueError(
        f"{counts.labels[role]} is zero in every cell{where}, so there is nothing to fit. "
        "Check that the reads were counted on the same genome build as the sites."
    )


class LibraryCache(Generic[T]):
    """What was learned at fit from some counts, so that it need not be learned again.

    Counts are recognised by a hash. Sample names would not do, as two data sets may share them.
    """

    def __init__(self) -> None:
        self._known: dict[bytes, T] = {}

    def remember(self, counts: tuple[ArrayLike, ...], learned: T) -> None:
        self._known[_fingerprint(*counts)] = learned

    def recall(self, counts: tuple[ArrayLike, ...], learn: Callable[[], T]) -> T:
        """What was remembered for these counts, else ``learn()``, which is not kept."""
        key = _fingerprint(*counts)
        return self._known[key] if key in self._known else learn()


def _fingerprint(*arrays: ArrayLike) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    for values in arrays:
        digest.update(np.ascontiguousarray(values).data)
    return digest.digest()

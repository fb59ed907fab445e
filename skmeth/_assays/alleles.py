"""Reads on the two alleles of SNPs, as the models of ASM see them."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import Reading, require_reads
from skmeth._blocks.tasks import Block
from skmeth._genome.coordinates import Coordinates
from skmeth._kernels.asm import copy_number, dna
from skmeth._kernels.asm.people import find_people, pool_people
from skmeth._kernels.asm.states import HET, Alleles
from skmeth._kernels.asm.tissues import find_tissues
from skmeth._layout import keys
from skmeth._layout.annotations import sample_column
from skmeth._layout.counts import Counts
from skmeth._warnings import warn_about_samples


class Tissue(NamedTuple):
    """Libraries that are screened together, and all that turns their reads into people's."""

    person: np.ndarray  # by library; -1 for one that is not of this tissue
    size: np.ndarray  # by library, its mean reads
    tilts: np.ndarray | None = None  # people x bins of the genome: the DNA share, as a code

    def cells(self, libraries: Alleles, block: Block) -> Alleles:
        """People x SNPs, from the ``libraries`` of this block."""
        cells = pool_people(libraries, self.person, self.size)
        if self.tilts is None:
            return cells
        return cells._replace(dna=self.tilts.take(block[keys.BIN][0], axis=1))


def cells_by_tissue(tissues: list[Tissue], block: Block) -> list[Alleles]:
    libraries = _alleles(block)
    return [each.cells(libraries, block) for each in tissues]


class Libraries(NamedTuple):
    person: np.ndarray  # -1 for a failed library
    tissues: list[Tissue]
    cells: list[Alleles]  # each tissue's, at the chosen SNPs


def with_bins(counts: Counts, coordinates: Coordinates) -> Counts:
    """Add each SNP's bin of the genome, so that gains and losses can be found from the reads."""
    bins = pd.factorize(coordinates.loci // copy_number.BIN_BASES, sort=True)[0]
    return replace(
        counts,
        matrices={**counts.matrices, keys.BIN: bins[np.newaxis]},
        shared=counts.shared | {keys.BIN},
    )


def _alleles(block: Block) -> Alleles:
    """A heterozygote whose DNA share is NaN cannot be judged, and is taken out."""
    total, genotype = block[keys.TOTAL], block[keys.GENOTYPE]
    code = np.zeros(1, np.int16)
    if keys.DNA_SHARE in block:
        share, sd = block[keys.DNA_SHARE], block.get(keys.DNA_SHARE_SD, np.zeros(1))
        unknown = np.isnan(share + sd)
        genotype = np.where(unknown & (genotype == HET), np.int8(keys.MISSING), genotype)
        code = dna.encode(np.where(unknown, 0.5, share), np.where(unknown, 0, sd))
    return Alleles(total, block[keys.ALT], genotype, np.broadcast_to(code, total.shape))


def pool_libraries(
    X: AnnData,
    counts: Counts,
    reading: Reading[Any],
    *,
    person: str | None,
    tissue: str | None,
    as_published: bool,
) -> Libraries:
    """Leave out failed libraries, and sort the others into people and tissues.

    That goes by the ``obs`` columns, else by the reads at the chosen SNPs. For the paper's model,
    a library is a person unless a column says otherwise, and all are one tissue.
    """
    found, block, _ = reading
    require_reads(counts, found)
    failed = found.failed()
    warn_about_samples(counts.samples[failed], "no reads, so left out as failed.")
    alive = ~failed & (found.n_counted > 0)
    cells = _alleles(block)
    if not (cells.genotype >= 0).any():
        raise ValueError("No SNP has both a genotype and an expected_alt_share. Check for NaN.")

    if person is not None:
        owner = _numbered(sample_column(X, person, "person").to_numpy(), alive)
    elif as_published:
        owner = _numbered(np.arange(X.n_obs), alive)
    else:
        owner = _numbered(find_people(block[keys.GENOTYPE], cells.total), alive)
    if tissue is not None:
        source = _numbered(sample_column(X, tissue, "tissue").to_numpy(), alive)
    elif as_published:
        source = _numbered(np.zeros(X.n_obs), alive)
    else:
        source = find_tissues(cells, owner)
    size = found.totals[keys.TOTAL] / np.maximum(found.n_counted, 1)
    tissues = [
        Tissue(np.where(source == each, owner, -1), size) for each in range(source.max() + 1)
    ]
    if keys.BIN in counts.matrices:
        tissues = _with_tilts(counts, tissues)
    return Libraries(owner, tissues, [each.cells(cells, block) for each in tissues])


def _numbered(labels: np.ndarray, alive: np.ndarray) -> np.ndarray:
    number = np.full(len(labels), -1)
    number[alive] = pd.factorize(labels[alive])[0]
    return number


def _with_tilts(counts: Counts, tissues: list[Tissue]) -> list[Tissue]:
    n_people = [len(np.unique(each.person[each.person >= 0])) for each in tissues]
    n_bins = counts.matrices[keys.BIN].max() + 1
    tally = np.zeros((len(copy_number.TILTS), sum(n_people), n_bins), np.float32)
    for bins, part in counts.map(partial(_tally_block, tissues)):
        tally[..., bins] += part
    tilts = np.split(copy_number.tilt_codes(tally), np.cumsum(n_people)[:-1])
    return [each._replace(tilts=own) for each, own in zip(tissues, tilts, strict=True)]


def _tally_block(tissues: list[Tissue], block: Block) -> tuple[np.ndarray, np.ndarray]:
    number, bins = pd.factorize(block[keys.BIN][0])
    cells = cells_by_tissue(tissues, block)
    parts = [copy_number.tally_bins(each, number, len(bins)) for each in cells]
    return bins, np.concatenate(parts, axis=1)

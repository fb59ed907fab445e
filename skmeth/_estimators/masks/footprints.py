"""The bases that make each site, and the people whose variants change them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from skmeth._genome.coordinates import Coordinates
from skmeth._genome.cytosines import (
    BOTH,
    CG,
    CONTEXTS,
    MINUS,
    PLUS,
    STRANDS,
    UNSTATED,
    context_codes,
    strand_codes,
)
from skmeth._genome.intervals import expand_ranges
from skmeth._genome.motifs import Motif
from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth.io._variants.changes import INSERTED, Changes

# Of variants at sites, hardly any contradict them in one build, and over half do in another.
_MOST_CONTRADICTING, _FEWEST_CONTRADICTING = 1 / 3, 10


class Footprint(NamedTuple):
    motif: Motif
    sites: np.ndarray  # the positions of those that may have it


def cytosine_footprints(adata: AnnData) -> list[Footprint]:
    """A site is a CpG unless ``var`` says otherwise, and may be on either strand."""
    strand, context = np.full(adata.n_vars, UNSTATED), np.full(adata.n_vars, CG)
    if keys.STRAND in adata.var.columns:
        marks = pd.Categorical(column(adata.var, keys.STRAND))
        strand = np.where(marks.isin([STRANDS[BOTH]]), PLUS, strand_codes(marks))
    if keys.CONTEXT in adata.var.columns:
        context = np.maximum(context_codes(pd.Categorical(column(adata.var, keys.CONTEXT))), CG)
    footprints = []
    for code, letters in enumerate(CONTEXTS):
        forward = Motif(letters, anchor=0)
        for motif, other in ((forward, MINUS), (forward.reversed(), PLUS)):
            footprints.append(
                Footprint(motif, np.flatnonzero((context == code) & (strand != other)))
            )
    return footprints


def destroyed(
    places: Coordinates, footprints: list[Footprint], changes: Changes, source: str
) -> sparse.csc_array:
    """People x sites: whether a variant turns a base that fits a site's motif into one that fails.

    Where a site may be on either strand, the variant's REF rules out the motif that it lacks.
    """
    order = np.argsort(changes.loci, kind="stable")
    ascending = changes.loci[order]
    hits, anchors = [], []
    for motif, sites in footprints:
        for index in range(len(motif.letters)):
            loci = places.loci[sites] + index - motif.anchor
            first, last = (ascending.searchsorted(loci, side) for side in ("left", "right"))
            change = order[expand_ranges(first, last)[0]]
            site = np.repeat(sites, last - first)
            fitted = motif.allows(index, changes.ref[change])
            broken = fitted & ~motif.allows(index, changes.alt[change])
            if index == len(motif.letters) - 1:  # what follows the last base is outside
                broken &= changes.alt[change] != INSERTED
            hits.append(np.array([change[broken], site[broken]]))
            if index == motif.anchor:
                anchors.append(np.array([site, fitted]))
    site, fitted = np.hstack(anchors)
    _check_build(places, site, fitted, source)
    change, site = np.hstack(hits)
    shape = len(changes.loci), len(places.loci)
    breaks = sparse.csr_array((np.ones(len(site), bool), (change, site)), shape)
    return sparse.csc_array(changes.carriers.T @ breaks)


def _check_build(places: Coordinates, site: np.ndarray, fitted: np.ndarray, source: str) -> None:
    """Refuse variants whose REF alleles are not the bases that the sites must have."""
    judged = np.unique(site)
    wrong = np.setdiff1d(judged, site[fitted == 1])
    if len(wrong) >= max(_MOST_CONTRADICTING * len(judged), _FEWEST_CONTRADICTING):
        raise ValueError(
            f"At {len(wrong)} of the {len(judged)} sites that have a variant, such as "
            f"{places.name(wrong[0])}, its REF in {source} is not the site's base. Use the same "
            "genome build for both, 1-based positions, and for tags the enzyme's motif=."
        )

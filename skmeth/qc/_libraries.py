"""What each library shows by itself: its depth, level and conversion, and whether it failed."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import Survey
from skmeth._assays.profiles import Roles, Tallies
from skmeth._assays.tag_panel import choose_panel
from skmeth._assays.tags import Calibrator, given_size_factors, size_factors, without_vague
from skmeth._estimators.regions import find_regions
from skmeth._genome.contigs import sex_chromosomes
from skmeth._genome.cytosines import CG, CHH, context_codes
from skmeth._kernels.distributions import ratio, wilson_interval
from skmeth._kernels.qc.libraries import is_shallow, usual_values
from skmeth._layout import keys
from skmeth._layout.annotations import column, per_sample
from skmeth._layout.counts import Counts
from skmeth._layout.once import one_call
from skmeth._layout.sites import among_contigs, find_contigs, on_contigs

_TAG_GAP = 75  # as in the tag quantifiers
_FEWEST_MARKER_READS = 50
_SURELY = 0.999
_LEAST_CONVERSION = 0.95  # on a spike-in: DifferentialMethylation allows for no worse
# Up to a quarter of CHH is methylated in plants, so there a library is judged by its fellows.
_LEAST_IN_CHH, _BEHIND_FELLOWS = 0.75, 0.04


class Conversion(NamedTuple):
    rate: np.ndarray  # NaN if it is not known
    at_most: np.ndarray  # allowing for few reads
    on_spike_in: bool


def site_roles(
    adata: AnnData, counts: Counts, spike_in: str | Collection[str] | None, chrom_key: str
) -> Roles:
    """Samples are compared off the sex chromosomes, as those would split any cohort in two."""
    studied, marker = _studied_and_markers(adata, counts, spike_in, chrom_key)
    compared = studied
    if chrom_key in adata.var.columns:
        chrom = find_contigs(adata, chrom_key, "Quality control")
        compared = studied & ~among_contigs(chrom, sex_chromosomes(chrom.categories))
    return Roles(studied, compared if compared.any() else studied, marker)


def _studied_and_markers(
    adata: AnnData, counts: Counts, spike_in: str | Collection[str] | None, chrom_key: str
) -> tuple[np.ndarray, np.ndarray]:
    """Spike-ins are no part of a study, and nor are other contexts if there are CpGs."""
    studied, marker = np.ones(adata.n_vars, bool), np.zeros(adata.n_vars, bool)
    if keys.MC not in counts.matrices:
        if spike_in is not None:
            raise ValueError("spike_in is for bisulfite counts, and these are not. Drop it.")
        return studied, marker
    if spike_in is not None:
        marker = on_contigs(adata, spike_in, "spike_in", chrom_key)
        studied = ~marker
        if not studied.any():
            raise ValueError(f"Every site is on spike_in={spike_in!r}. Read the other contigs too.")
    if keys.CONTEXT in adata.var.columns:
        context = context_codes(pd.Categorical(column(adata.var, keys.CONTEXT)))
        if (studied & (context == CG)).any():
            studied &= context == CG
        if spike_in is None:
            marker = context == CHH
    return studied, marker


def measure_conversion(adata: AnnData, tallies: Tallies, *, on_spike_in: bool) -> Conversion:
    """From the spike-in; else as the reader of alignments found it; else from CHH."""
    reads = np.where(tallies.marker_reads >= _FEWEST_MARKER_READS, tallies.marker_reads, np.nan)
    rate = 1 - tallies.marker_methylated / reads
    at_most = wilson_interval(rate, reads, _SURELY)[1]
    if not on_spike_in and keys.CONVERSION in adata.obs.columns:
        given = per_sample(adata, keys.CONVERSION, "conversion")
        if ((given < 0) | (given > 1)).any():
            raise ValueError(
                f"obs['{keys.CONVERSION}'] must hold shares from 0 to 1, such as 0.995. Divide "
                "percentages by 100, or rename the column."
            )
        rate, at_most = (np.where(np.isnan(given), each, given) for each in (rate, at_most))
    return Conversion(rate, at_most, on_spike_in)


@one_call()
def mean_levels(
    adata: AnnData, counts: Counts, tallies: Tallies, chrom_key: str, pos_key: str
) -> np.ndarray:
    if keys.MSPI not in counts.matrices:
        return ratio(tallies.level_sum, tallies.n_covered)
    totals = {keys.TOTAL: tallies.reads, keys.MSPI: tallies.control}
    found = Survey(totals, tallies.n_counted)
    regions = find_regions(adata, None, chrom_key, pos_key, _TAG_GAP)
    _, panel = choose_panel(counts, regions, "auto", random_state=0)
    given = given_size_factors(adata, counts, found, None, None, panel.limit)
    libraries = Calibrator(panel, with_noise=False).calibrate(counts, found, given, at_fit=False)
    factors = size_factors(without_vague(libraries, counts.samples, at_fit=False))
    return np.maximum(1 - ratio(tallies.reads, factors * tallies.control), 0)


def failures(
    counts: Counts, tallies: Tallies, conversion: Conversion, group: np.ndarray
) -> list[list[str]]:
    """For each library, the reasons why it failed."""
    reasons: list[list[str]] = [[] for _ in group]
    totals = {"reads": tallies.reads}
    if keys.MSPI in counts.matrices and not counts.has_shared_control:
        totals["reads in its control"] = tallies.control
    for what, reads in totals.items():
        usual = usual_values(reads, group)
        for j in np.flatnonzero(is_shallow(reads, usual) | (reads == 0)):
            few = f"{reads[j]:,.0f} {what}, where {usual[j]:,.0f} are usual"
            reasons[j].append(few if reads[j] else f"no {what}")

    least = np.full(len(group), _LEAST_CONVERSION)
    if not conversion.on_spike_in:
        least = np.fmax(usual_values(conversion.rate, group) - _BEHIND_FELLOWS, _LEAST_IN_CHH)
    for j in np.flatnonzero(conversion.at_most < least):
        reasons[j].append(f"only {conversion.rate[j]:.1%} of its cytosines were converted")
    return reasons

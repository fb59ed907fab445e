"""The tables of loci and of regions."""

import numpy as np
import pandas as pd

from skmeth._blocks.tasks import Block
from skmeth._genome.coordinates import CONTIG_SPAN, Coordinates
from skmeth._kernels.allelic.decoys import Scores, false_calls, n_as_high, qvalues
from skmeth._kernels.allelic.effects import Effects
from skmeth._kernels.allelic.prior import all_features
from skmeth._kernels.allelic.regions import join_loci
from skmeth._layout import keys
from skmeth._layout.sites import interval_names

KINDS = ("allele", "other")
_COUNTS = ("n_het", "n_hom", "ref_reads", "alt_reads")
_OF_THE_PEAK = (*Effects._fields, "by_level", "p_allele", "p_other", "kind")


def along_genome(places: pd.DataFrame) -> np.ndarray:
    """The order of the loci. Without coordinates, it is theirs."""
    if keys.START not in places:
        return np.arange(len(places))
    return np.argsort(Coordinates.of(places[keys.CHROM], places[keys.START]).loci, kind="stable")


def features(order: np.ndarray, found: Block) -> np.ndarray:
    """What the prior odds of the tested loci go by, given the order of all loci."""
    row = np.full(len(order), -1)
    row[found["locus"]] = np.arange(len(found["locus"]))
    row = row[order]
    return all_features(found["variance"], found["local_variance"], found["level"], row[row >= 0])


def locus_table(
    places: pd.DataFrame, found: Block, prior_log_odds: np.ndarray, fdr: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """``results_``, and by locus the false calls that are expected at its score."""

    def by_locus(values: np.ndarray, untested: float = np.nan) -> np.ndarray:
        out = np.full(len(places), untested, values.dtype)
        out[found["locus"]] = values
        return out

    scores = Scores(*(found[field] for field in Scores._fields)).plus(prior_log_odds)
    n_false = false_calls(scores)
    qvalue = by_locus(qvalues(scores.found, n_false, n_as_high(scores.found, scores.found)))
    p_allele = by_locus(found["p_allele"])
    columns: dict[str, object] = {
        **{key: places[key].array for key in places.columns},
        **{key: by_locus(found[key]) for key in Effects._fields},
        "by_level": by_locus(found["by_level"], False),
        "log_odds": by_locus(scores.found),
        "qvalue": qvalue,
        keys.ASM: qvalue <= fdr,
        "kind": kinds(p_allele, qvalue <= fdr),
        "p_allele": p_allele,
        "p_other": 1 - p_allele,
        **{key: by_locus(found[key], 0) for key in _COUNTS},
    }
    return pd.DataFrame(columns, places.index, copy=False), by_locus(n_false)


def kinds(p_allele: np.ndarray, called: np.ndarray) -> "pd.Categorical[str]":
    """The likelier kind of each call that has one."""
    codes = np.where(called & ~np.isnan(p_allele), p_allele < 0.5, -1)
    return pd.Categorical.from_codes(codes, pd.Index(KINDS))


def region_table(
    results: pd.DataFrame, n_false: np.ndarray, max_gap: int, fdr: float
) -> pd.DataFrame:
    if keys.START not in results:
        raise AttributeError(
            "regions_ needs coordinates: add var['chrom'], and var['pos'] or var['start'] and "
            "var['end'], before fit."
        )
    called = np.flatnonzero(results[keys.ASM])
    loci = results.iloc[called]
    places = Coordinates.of(loci[keys.CHROM], loci[keys.START])
    order = np.argsort(places.loci, kind="stable")
    loci, start = loci.iloc[order], places.loci[order]
    end = start + (loci[keys.END] - loci[keys.START]).to_numpy()
    score = loci["log_odds"].to_numpy()
    regions = join_loci(start, end, score, n_false[called[order]], max_gap=max_gap, fdr=fdr)

    peaks = loci.iloc[regions.peak]
    table = pd.DataFrame(
        {
            keys.CHROM: peaks[keys.CHROM].array,
            keys.START: regions.start % CONTIG_SPAN,
            keys.END: regions.end % CONTIG_SPAN,
            "n_loci": regions.n_loci,
            "peak": peaks.index,
            **{key: peaks[key].array for key in _OF_THE_PEAK},
            "qvalue": regions.qvalue,
            keys.ASM: np.ones(len(peaks), bool),
        }
    )
    return table.set_axis(interval_names(table))

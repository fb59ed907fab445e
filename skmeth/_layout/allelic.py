"""How methylation by allele sits in an AnnData."""

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._kernels.allelic.reads import Tally
from skmeth._layout import keys
from skmeth._layout.annotations import column
from skmeth._layout.counts import Counts
from skmeth._layout.finding import find_counts, other_assay
from skmeth._layout.sites import find_coordinates, table_intervals

SUMMARIES = (
    *keys.READS_BY_LEVEL[0],
    *keys.READS_BY_LEVEL[1],
    *keys.LEVEL_SUMS,
    *keys.SQUARES,
    keys.LOCAL_SQUARES,
)


class Layers:
    """The matrices of the layout, filled in piece by piece. They widen only if a count needs it."""

    def __init__(self, n_samples: int, n_loci: int) -> None:
        shape = n_samples, n_loci
        self.total = np.zeros(shape, np.int32)
        self.named: dict[str, np.ndarray] = {
            keys.ALT: np.zeros(shape, np.int32),
            keys.GENOTYPE: np.full(shape, keys.MISSING, np.int8),
            **{key: np.zeros(shape, np.uint16) for key in SUMMARIES},
        }

    def put(self, sample: int, loci: slice | np.ndarray, tally: Tally) -> None:
        n_reads = tally.histogram.sum(1)
        self.total[sample, loci] = n_reads.sum(0)
        self.named[keys.ALT][sample, loci] = n_reads[1]
        bins = (*tally.histogram[0], *tally.histogram[1])
        rows = (*bins, *tally.percent, *tally.squares, tally.local_squares)
        for key, values in zip(SUMMARIES, rows, strict=True):
            if values.max(initial=0) > np.iinfo(self.named[key].dtype).max:
                self.named[key] = self.named[key].astype(np.int64)
            self.named[key][sample, loci] = values

    def keep(self, loci: np.ndarray) -> None:
        """Keep these loci, a matrix at a time to spare memory. One of -1 has no reads."""
        self.total = np.where(loci >= 0, self.total.take(loci, axis=1), np.int32(0))
        for key, matrix in self.named.items():
            self.named[key] = matrix.take(loci, axis=1)
            self.named[key][:, loci < 0] = keys.MISSING if key == keys.GENOTYPE else 0


def find_allelic_counts(
    adata: object, layer: str | None, alt: str, genotype: str, n_jobs: int | None
) -> Counts:
    if isinstance(adata, AnnData) and (absent := [k for k in SUMMARIES if k not in adata.layers]):
        hint = other_assay(adata) if len(absent) == len(SUMMARIES) else ""
        raise ValueError(
            f"layers['{absent[0]}'] is missing. The test needs each allele's reads by level, as "
            f"skmeth.io.count_allelic_methylation gives them.{hint}"
        )
    required = {keys.ALT: alt, keys.GENOTYPE: genotype, **{key: key for key in SUMMARIES}}
    return find_counts(adata, layer, required=required, n_jobs=n_jobs)


def are_snps(adata: AnnData, pos_key: str) -> bool:
    """Only at a SNP is one person's ALT the next one's too. Other loci have haplotypes."""
    return pos_key in adata.var.columns


def locus_intervals(adata: AnnData, chrom_key: str, pos_key: str) -> pd.DataFrame:
    """``chrom``, ``start`` and ``end`` by locus, or no columns if ``var`` has no coordinates."""
    if (snps := find_coordinates(adata, chrom_key, pos_key)) is not None:
        chrom, start, end = snps.chrom, snps.pos - 1, snps.pos
    elif {keys.CHROM, keys.START, keys.END} <= set(adata.var.columns):
        table = {key: column(adata.var, key) for key in (keys.CHROM, keys.START, keys.END)}
        chrom, start, end = table_intervals(pd.DataFrame(table))
    else:
        return pd.DataFrame(index=adata.var_names)
    return pd.DataFrame({keys.CHROM: chrom, keys.START: start, keys.END: end}, adata.var_names)

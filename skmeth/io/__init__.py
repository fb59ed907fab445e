"""From aligners' and callers' files to counts, and from results to files."""

from typing import TYPE_CHECKING

from skmeth._lazy import lazy_names

if TYPE_CHECKING:
    from skmeth.io._alignments.alleles import count_alleles
    from skmeth.io._alignments.allelic.calls import read_allelic_calls
    from skmeth.io._alignments.allelic.count import count_allelic_methylation
    from skmeth.io._alignments.methylation.count import count_methylation
    from skmeth.io._alignments.tags import count_tags
    from skmeth.io._calls.read import read_bisulfite
    from skmeth.io._concat import concat
    from skmeth.io._store import open_zarr
    from skmeth.io._tables.alleles import read_allele_counts
    from skmeth.io._tables.bisulfite import read_bisulfite_table
    from skmeth.io._tables.tags import read_tag_counts
    from skmeth.io._variants.genotypes import read_genotypes
    from skmeth.io._variants.mapping_bias import (
        flag_mapping_bias,
        write_allele_reads,
        write_masked_reference,
    )
    from skmeth.io._variants.prepare import drop_discordant, mask_cnvs
    from skmeth.io._writers.bigwig import write_bigwig
    from skmeth.io._writers.tracks import write_bed, write_bedgraph
    from skmeth.io._writers.zarr import write_zarr

__all__ = [
    "concat",
    "count_alleles",
    "count_allelic_methylation",
    "count_methylation",
    "count_tags",
    "drop_discordant",
    "flag_mapping_bias",
    "mask_cnvs",
    "open_zarr",
    "read_allele_counts",
    "read_allelic_calls",
    "read_bisulfite",
    "read_bisulfite_table",
    "read_genotypes",
    "read_tag_counts",
    "write_allele_reads",
    "write_bed",
    "write_bedgraph",
    "write_bigwig",
    "write_masked_reference",
    "write_zarr",
]
_HOMES = {
    "concat": "_concat",
    "count_alleles": "_alignments.alleles",
    "count_allelic_methylation": "_alignments.allelic.count",
    "count_methylation": "_alignments.methylation.count",
    "count_tags": "_alignments.tags",
    "drop_discordant": "_variants.prepare",
    "flag_mapping_bias": "_variants.mapping_bias",
    "mask_cnvs": "_variants.prepare",
    "open_zarr": "_store",
    "read_allele_counts": "_tables.alleles",
    "read_allelic_calls": "_alignments.allelic.calls",
    "read_bisulfite": "_calls.read",
    "read_bisulfite_table": "_tables.bisulfite",
    "read_genotypes": "_variants.genotypes",
    "read_tag_counts": "_tables.tags",
    "write_allele_reads": "_variants.mapping_bias",
    "write_bed": "_writers.tracks",
    "write_bedgraph": "_writers.tracks",
    "write_masked_reference": "_variants.mapping_bias",
    "write_bigwig": "_writers.bigwig",
    "write_zarr": "_writers.zarr",
}

if not TYPE_CHECKING:  # or a misspelt name would pass the type checker
    __getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__

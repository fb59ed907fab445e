"""From aligners' and callers' files to counts, and from results to files."""

from ._allele_tables import read_allele_counts
from ._bisulfite import read_bisulfite
from ._bisulfite_table import read_bisulfite_table
from ._count_alleles import count_alleles
from ._count_tags import count_tags
from ._genotypes import read_genotypes
from ._mapping_bias import flag_mapping_bias, write_allele_reads, write_masked_reference
from ._prepare import drop_discordant, mask_cnvs
from ._tag_tables import read_tag_counts
from ._tracks import write_bed, write_bedgraph
from ._zarr import write_zarr

__all__ = [
    "count_alleles",
    "count_tags",
    "drop_discordant",
    "flag_mapping_bias",
    "mask_cnvs",
    "read_allele_counts",
    "read_bisulfite",
    "read_bisulfite_table",
    "read_genotypes",
    "read_tag_counts",
    "write_allele_reads",
    "write_bed",
    "write_bedgraph",
    "write_masked_reference",
    "write_zarr",
]

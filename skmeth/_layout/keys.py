"""Every key of the data layout, declared once."""

from typing import Final

# layers; MSPI is a var column instead when one control serves all samples
ALT: Final = "alt"
CONTROL: Final = "control"  # a role only: the user names the layer or var column
GENOTYPE: Final = "genotype"
MC: Final = "mc"
MSPI: Final = "mspi"
P_METHYLATED: Final = "p_methylated"
ALT_SHARE: Final = "alt_share"
DNA_SHARE: Final = "expected_alt_share"  # or a var column, as is the next
DNA_SHARE_SD: Final = "expected_alt_share_sd"

# layers of methylation by allele: for REF and for ALT, the reads by level, and sums over them
READS_BY_LEVEL: Final = (
    ("ref_0", "ref_20", "ref_40", "ref_60", "ref_80", "ref_100"),
    ("alt_0", "alt_20", "alt_40", "alt_60", "alt_80", "alt_100"),
)
LEVEL_SUMS: Final = ("ref_sum", "alt_sum")
SQUARES: Final = ("ref_squares", "alt_squares")
LOCAL_SQUARES: Final = "local_squares"  # of both alleles
DIFFERENCE: Final = "difference"
ASM: Final = "asm"

# var
CHROM: Final = "chrom"
POS: Final = "pos"
START: Final = "start"
END: Final = "end"
REF: Final = "ref"
REGION: Final = "region"
NAME: Final = "name"
KEPT: Final = "kept"
N_SITES: Final = "n_sites"
TESTED_REGION: Final = "tested_region"
REGION_START: Final = "region_start"
REGION_END: Final = "region_end"
LOG2_FOLD_CHANGE: Final = "log2_fold_change"

# obs
SIZE_FACTOR: Final = "size_factor"

# obsm
X_PCA: Final = "X_pca"

# uns
PCA: Final = "pca"
MIXTURE: Final = "mixture"
OVERLAPPING_REGIONS: Final = "overlapping_regions"

# The name of X inside a block.
TOTAL: Final = "total"

# The name, inside a block, of each SNP's bin of the genome.
BIN: Final = "bin"

# The genotype of a cell that has no call, was not counted, or lies in a CNV.
MISSING: Final = -1

# From the readers: var
ID: Final = "id"
STRAND: Final = "strand"
CONTEXT: Final = "context"
CPG: Final = "cpg"
MAPPED_REF: Final = "mapped_ref"
MAPPED_ALT: Final = "mapped_alt"
BIASED: Final = "biased"

# From the readers: flags in var, and their counts in obs
DISCORDANT: Final = "discordant"
IN_CNV: Final = "in_cnv"

# From the readers: obs
PERSON: Final = "person"
FORMAT: Final = "format"
APPROXIMATE: Final = "approximate"
MODIFICATION: Final = "modification"
LEFT_OUT_PREFIX: Final = "left_out_"
UNASSIGNED_PREFIX: Final = "unassigned_"
CONVERSION: Final = "conversion"
RRBS: Final = "rrbs"
MIN_PROBABILITY: Final = "min_probability"
TRIMMED: Final = ("trimmed_r1_start", "trimmed_r1_end", "trimmed_r2_start", "trimmed_r2_end")

# From the readers: uns
VARIANTS_LEFT_OUT: Final = "variants_left_out"
MBIAS: Final = "mbias"

# The columns of uns["mbias"], with POS, MC, TOTAL and KEPT
SAMPLE: Final = "sample"
READ: Final = "read"
READ_END: Final = "end"

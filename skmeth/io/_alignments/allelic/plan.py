"""What is counted in every file: the loci, and the CpGs that are left out of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from skmeth._genome.spans import Spans
from skmeth._layout import keys
from skmeth._layout.sites import interval_names, site_places, table_intervals
from skmeth.io._alignments.allelic.loci import Loci, Stretches, around_snps, in_regions, tiles
from skmeth.io._alignments.methylation import snps
from skmeth.io._alignments.methylation.genome import Genome, Targets
from skmeth.io._alignments.methylation.inputs import check_alleles
from skmeth.io._alignments.methylation.rules import Rules, modified_base
from skmeth.io._assemble import Sites, match_sites, site_table
from skmeth.io._calls.options import wanted_modifications

FLANK = 500  # bases; ASM spans some hundreds, and a short fragment hardly reaches farther
TILE_CPGS = 12  # fewer give noisy reads, and more dilute a short region

# A read's calls outside a locus serve too. The longest nanopore reads have some 4 million bases.
_LONGEST_READ = 5_000_000
_INTERVAL = r"^(?P<chrom>.+):(?P<start>\d+)-(?P<end>\d+)$"


class Plan(NamedTuple):
    genome: Genome
    rules: Rules
    cpgs: Targets  # of the loci, and as far as their reads reach
    loci: Loci
    masked: np.ndarray  # by CpG
    within: Spans | None  # what the walk may confine itself to


def read_rules(modification: object = None, **options: object) -> Rules:
    rules = Rules(wanted_modifications(modification), merge_strands=True, **options)  # type: ignore[arg-type]
    if modified_base(rules.modifications) != "C":
        raise ValueError(
            f"modification={modification!r} is not of cytosine, and alleles are compared at CpGs. "
            "Give 'm', 'h' or both."
        )
    return rules


def plan_snps(
    genome: Genome,
    rules: Rules,
    genotypes: AnnData,
    regions: pd.DataFrame | None,
    sites: Sites | None,
    flank: int,
) -> Plan:
    """A CpG that a SNP destroys in any sample is left out of all, so that their levels compare."""
    var = genotypes.var
    check_alleles(var, genome)
    wanted = np.ones(len(var), bool)
    if regions is not None:
        wanted &= genome.axis.spans(table_intervals(regions)).hold(
            genome.axis.locate(site_places(var))
        )
    if sites is not None:
        wanted &= np.isin(np.arange(len(var)), match_sites(var, site_table(sites), "sites="))
    cpgs, loci = _with_cpgs(around_snps(genome.axis, var, wanted, flank), genome)
    _require_cpgs(loci, genome, f"within flank={flank} bases of a SNP that is to be counted")
    carried = (genotypes.layers[keys.GENOTYPE] > 0).any(0)
    lost = snps.listed(genome, cpgs, var, carried)
    return Plan(genome, rules, cpgs, loci, lost[::2] | lost[1::2], loci.spans)


def plan_haplotypes(
    genome: Genome, rules: Rules, regions: pd.DataFrame | None, tile_cpgs: int
) -> Plan:
    if regions is None:
        cpgs = genome.cpgs(None)
        loci, within = tiles(cpg_places(cpgs), genome.axis, tile_cpgs), None
        _require_cpgs(loci, genome, "at all")
    else:
        cpgs, loci = _with_cpgs(in_regions(genome.axis, regions), genome)
        within = loci.spans
        _require_cpgs(loci, genome, "in any of the regions")
    return Plan(genome, rules, cpgs, loci, np.zeros(len(cpgs.strand) // 2, bool), within)


def _with_cpgs(stretches: Stretches, genome: Genome) -> tuple[Targets, Loci]:
    """The CpGs that a read of some stretches may have, and the stretches as runs of those."""
    start, end, row, alleles = stretches
    cpgs = genome.cpgs(Spans.joining(start - _LONGEST_READ, end + _LONGEST_READ))
    first, last = np.searchsorted(cpg_places(cpgs), [start, end])
    return cpgs, Loci(first, last, start, end + 1, row, alleles)


def cpg_places(cpgs: Targets) -> np.ndarray:
    """Where the C of each CpG is on the axis."""
    return np.ascontiguousarray(cpgs.places.at[::2])


def named_regions(regions: pd.DataFrame) -> pd.DataFrame:
    """A ``var`` of the distinct intervals, named by their coordinates."""
    chrom, start, end = table_intervals(regions)
    table = pd.DataFrame({keys.CHROM: chrom, keys.START: start, keys.END: end})
    if keys.NAME in regions:
        table[keys.NAME] = pd.Categorical(regions[keys.NAME])
    table = table.set_axis(interval_names(table))
    return table[~table.index.duplicated()]


def regions_of_names(names: pd.Index, parameter: str) -> pd.DataFrame:
    """The reverse: the intervals that names such as ``chr1:100-200`` stand for."""
    parts = pc.extract_regex(pa.array(names.astype(str), pa.string()), _INTERVAL)
    if parts.null_count:
        raise ValueError(
            f"{parameter} has {names[parts.is_null().to_numpy(False)][0]!r}, which does not name "
            "an interval, as 'chr1:100-200' does. For SNPs, give variants= too."
        )
    chrom = pc.struct_field(parts, keys.CHROM).dictionary_encode().to_pandas().array
    start, end = (
        pc.struct_field(parts, key).cast(pa.int64()).to_numpy() for key in (keys.START, keys.END)
    )
    return pd.DataFrame({keys.CHROM: chrom, keys.START: start, keys.END: end})


def _require_cpgs(loci: Loci, genome: Genome, where: str) -> None:
    if not (loci.last > loci.first).any():
        raise ValueError(
            f"{genome.name} has no CpG {where}, on the contigs of the reads, "
            f"{list(genome.axis.names[:3])}. Use one genome build, and not a converted copy."
        )

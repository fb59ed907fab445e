"""Regions, sites and genotypes, fitted to the files that are counted."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._genome.coordinates import find_loci
from skmeth._genome.reference import letters
from skmeth._genome.spans import Spans
from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth._layout.sites import site_places, table_intervals
from skmeth.io._alignments.axis import OFF_AXIS, Axis
from skmeth.io._alignments.headers import Header
from skmeth.io._alignments.methylation.genome import Genome
from skmeth.io._tables.intervals import read_intervals
from skmeth.io._tables.table import Source
from skmeth.io._variants.genotypes import Genotypes, read_genotypes, require_snp_columns
from skmeth.io._variants.people import match_people, people_table

# Sites from long reads may be off the reference's CpGs. Half are, if strands were merged only here,
# and nearly all if they are of another build.
_MAX_STRAY, _FEWEST_STRAY = 1 / 3, 10


def wanted_spans(axis: Axis, regions: Source | None, sites: pd.DataFrame | None) -> Spans | None:
    """What is in both of those that are given."""
    spans = None if regions is None else axis.spans(table_intervals(read_intervals(regions)))
    if sites is not None:
        at = axis.locate(site_places(sites))
        at = at[(at != OFF_AXIS) if spans is None else spans.hold(at)]
        spans = Spans.joining(at, at + 1)
    if spans is not None and not len(spans.start):
        raise ValueError(
            f"Nothing in {'regions=' if sites is None else 'sites='} is on the contigs of the "
            f"reads, {list(axis.names[:3])}. Use the same genome build and contig names for both."
        )
    return spans


def genotypes_by_file(
    variants: Genotypes,
    headers: list[Header],
    people: Mapping[str, str] | None,
    samples: pd.DataFrame,
) -> AnnData:
    """A row for each file, with its ``person``."""
    known = read_genotypes(variants)
    require_snp_columns(known.var, variants)
    if not (known.layers[keys.GENOTYPE] >= 0).any():
        raise ValueError(
            "variants= has no genotypes. Give the samples' own calls, or leave it out."
        )
    names = [[*header.names, header.path] for header in headers]
    person = match_people(names, known.obs_names, people, samples)
    is_snp = known.var[[keys.REF, keys.ALT]].isin(list("ACGT")).all(axis=1).to_numpy()
    layers = {keys.GENOTYPE: known.layers[keys.GENOTYPE][person][:, is_snp]}
    obs = people_table(person, known.obs_names, samples.index)
    return new_anndata(None, obs, known.var[is_snp].copy(), layers=layers)


def check_alleles(var: pd.DataFrame, genome: Genome) -> None:
    """Refuse SNPs of another genome."""
    places = site_places(var)
    shared = genome.has(places)
    if not shared.any():
        raise ValueError(
            f"No SNP of variants= is on the contigs of the reads: {list(places.contigs[:3])} "
            f"against {list(genome.axis.names[:3])}. Use the same genome build for both."
        )
    places = places._replace(loci=places.loci[shared])
    genome.reference.around_snps(places, letters(var[keys.REF])[shared], 0)


def check_sites(sites: pd.DataFrame, genome: Genome, counted: np.ndarray) -> None:
    """Refuse ``sites=`` that would mostly be empty, given the ascending places that are counted."""
    places = site_places(sites)
    judged = np.flatnonzero(genome.has(places))
    stray = judged[~find_loci(counted, genome.axis.locate(places)[judged])[1]]
    if len(stray) >= max(_MAX_STRAY * len(judged), _FEWEST_STRAY):
        raise ValueError(
            f"{len(stray) / len(judged):.0%} of sites=, such as {places.name(stray[0])}, are not "
            f"among those counted in {genome.name}. Use the genome build, context= and "
            "merge_strands= that the sites came from."
        )

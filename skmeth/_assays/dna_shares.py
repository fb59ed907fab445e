"""The DNA's own allele shares, from input or genomic libraries."""

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._blocks.tasks import Block
from skmeth._kernels.asm.dna import estimate_shares
from skmeth._kernels.asm.people import find_people
from skmeth._kernels.asm.states import HET
from skmeth._layout import keys
from skmeth._layout.annotations import sample_column
from skmeth._layout.finding import find_counts
from skmeth._layout.outputs import copy_sites
from skmeth._layout.sites import find_coordinates

# With fewer reads at a SNP, not even long stretches are sure to be balanced, and no ASM is found.
_MIN_DEPTH = 8


def add_dna_shares(snps: AnnData, inputs: AnnData, *, person: str | None = None) -> AnnData:
    """Tell the screen each heterozygote's ALT share in the DNA, so that copy number is no ASM.

    In a stretch that the input shows to be balanced, that is the input's overall share. Elsewhere
    it is the share in the SNP's own input reads, which is as uncertain as they are few.

    Parameters
    ----------
    snps : AnnData
        Allele counts of the enrichment libraries, in the default layout.
    inputs : AnnData
        Allele counts of input or genomic libraries, at the same SNPs. Every person needs one, with
        8 reads or more at the mean SNP; several are added up.
    person : str, optional
        An ``obs`` column of both that names each library's person. By default libraries are
        matched by their genotypes.

    Returns
    -------
    AnnData
        A copy of ``snps`` with ``layers["expected_alt_share"]`` and its SD in
        ``layers["expected_alt_share_sd"]``, which :class:`ASMScreener` then uses.

    Examples
    --------
    >>> import numpy as np, skmeth
    >>> snps, _ = skmeth.datasets.simulate_asm(500, n_samples=1)
    >>> dna = snps.copy()
    >>> dna.X[:], dna.layers["alt"][:] = 98, np.r_[[49] * 400, [24, 74] * 50]
    >>> skmeth.add_dna_shares(snps, dna).layers["expected_alt_share"][0, [0, -1]].round(2)
    array([0.5 , 0.75], dtype=float32)
    """
    enriched, genomic = _read(snps), _read(inputs)
    if not snps.var_names.equals(inputs.var_names):
        raise ValueError(
            "snps and inputs have different SNPs. Count both in one call and split the samples, "
            "or read the inputs with sites=snps."
        )
    if person is None:
        both = (np.vstack([enriched[key], genomic[key]]) for key in (keys.GENOTYPE, keys.TOTAL))
        labels = find_people(*both)
    else:
        named = [sample_column(each, person, "person").astype(str) for each in (snps, inputs)]
        labels = pd.concat(named).to_numpy()
    owner, donor = labels[: snps.n_obs], labels[snps.n_obs :]
    _require_partners(snps.obs_names, owner, donor, "has no input")
    _require_partners(inputs.obs_names, donor, owner, "is the input of no library")

    coordinates = find_coordinates(snps)
    order = np.argsort(coordinates.loci, kind="stable") if coordinates else np.arange(snps.n_vars)
    mean, sd = np.full(snps.shape, 0.5, np.float32), np.zeros(snps.shape, np.float32)
    for each in pd.unique(owner):
        rows, own = np.flatnonzero(owner == each), donor == each
        hets = order[(enriched[keys.GENOTYPE][rows] == HET).any(0)[order]]
        usable = genomic[keys.GENOTYPE][own] == HET
        alt, total = ((genomic[key][own] * usable).sum(0)[hets] for key in (keys.ALT, keys.TOTAL))
        _require_depth(inputs.obs_names[own], total)
        mean[np.ix_(rows, hets)], sd[np.ix_(rows, hets)] = estimate_shares(alt, total)
    out = copy_sites(snps)
    out.layers[keys.DNA_SHARE], out.layers[keys.DNA_SHARE_SD] = mean, sd
    return out


def _read(adata: AnnData) -> Block:
    counts = find_counts(adata, None, required={keys.ALT: keys.ALT, keys.GENOTYPE: keys.GENOTYPE})
    return counts.fill(dict, {keys.TOTAL: np.int64, keys.ALT: np.int64, keys.GENOTYPE: np.int8})


def _require_depth(names: pd.Index, total: np.ndarray) -> None:
    if total.sum() < _MIN_DEPTH * len(total):
        raise ValueError(
            f"The input {list(names)} has {total.mean():.1f} reads at a heterozygous SNP, and "
            f"needs {_MIN_DEPTH} to measure copy number. Screen without it: the enrichment reads "
            "show long gains and losses themselves."
        )


def _require_partners(names: pd.Index, own: np.ndarray, others: np.ndarray, problem: str) -> None:
    alone = names[~np.isin(own, others)]
    if len(alone):
        raise ValueError(
            f"'{alone[0]}' {problem} of the same person. Leave it out, or name each library's "
            "person in an obs column of both and give that as person=."
        )

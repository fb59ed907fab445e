"""Biallelic SNPs, with genotypes and allele depths, from VCF or BCF."""

import re
from collections import Counter
from typing import NamedTuple, TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skmeth._genome.coordinates import (
    ContigNumbers,
    Coordinates,
    distinct_loci,
    find_loci,
    used_categories,
)
from skmeth._layout import keys
from skmeth._layout.sites import site_frame
from skmeth.io._files import PathLike, existing
from skmeth.io._text import opened
from skmeth.io._values import ABSENT, elements, for_each, narrow, whole_numbers
from skmeth.io._variants.records import (
    ALT,
    BCF_OPENING,
    CHROM,
    ID,
    REF,
    VCF_OPENING,
    Records,
    open_vcf,
)

_PLACEHOLDERS = ("<*>", "<NON_REF>", "<X>", "*")
_BASES = ("A", "C", "G", "T")
_NOT_A_BASE, _SEVERAL = -1, -2  # in place of a position in those
_NOT_REF = re.compile("[1-9]")


class Variants(NamedTuple):
    """Matrices are samples x SNPs, with -1 for what the file does not say."""

    var: pd.DataFrame
    samples: pd.Index
    genotype: np.ndarray
    depths: np.ndarray  # REF and ALT, along a first axis
    left_out: dict[str, int]


def is_vcf(source: PathLike | pd.DataFrame) -> TypeGuard[PathLike]:
    if isinstance(source, pd.DataFrame):
        return False
    if re.search(r"\.(vcf(\.b?gz)?|bcf)$", str(source), re.IGNORECASE):
        return True
    with opened(existing(source)) as stream:
        return stream.read(16).startswith((VCF_OPENING, BCF_OPENING))


class _Snps(NamedTuple):
    """The records that are SNPs, each along a first axis."""

    loci: np.ndarray
    name: np.ndarray
    ref: np.ndarray  # a position in _BASES
    alt: np.ndarray
    genotype: np.ndarray  # by sample
    depths: np.ndarray  # by sample, then REF and ALT


class _Others(NamedTuple):
    """The records that are left out, and of which someone carries an allele."""

    loci: np.ndarray
    carriers: np.ndarray  # by sample


def read_vcf(path: PathLike, *, with_depths: bool) -> Variants:
    contigs, left_out = ContigNumbers(), Counter[str]()
    with open_vcf(path) as vcf:
        parts = [_parse(each, contigs, left_out, with_depths=with_depths) for each in vcf.batches]
    if any(len(own.loci) for own, _ in parts):
        snps = _Snps(*map(np.concatenate, zip(*(own for own, _ in parts), strict=True)))
        others = _Others(*map(np.concatenate, zip(*(own for _, own in parts), strict=True)))
        del parts
        _mask_carriers(snps, others)
        snps = _one_at_each_place(snps, left_out)
        if len(snps.loci):
            depths = np.ascontiguousarray(snps.depths.T)
            var = _var(snps, contigs.names)
            return Variants(var, vcf.samples, snps.genotype.T.copy(), depths, dict(+left_out))
    raise ValueError(
        f"{path} has no biallelic SNP that passed its filters; left out: {dict(+left_out)}. "
        "Give a file of SNPs."
    )


def _parse(
    records: Records, contigs: ContigNumbers, left_out: Counter[str], *, with_depths: bool
) -> tuple[_Snps, _Others]:
    loci = contigs.number(records.labels(CHROM), records.positions()).loci
    alts = records.labels(ALT)
    ref, alt = for_each(records.labels(REF), _base, np.int8), for_each(alts, _alt_base, np.int8)
    keep = np.ones(len(loci), bool)
    objections = {
        "multiallelic": alt == _SEVERAL,
        "not_a_snp": (ref == _NOT_A_BASE) | (alt == _NOT_A_BASE),
        "filtered": ~records.passed(),
    }
    for reason, applies in objections.items():
        left_out[reason] += int(np.count_nonzero(keep & applies))
        keep &= ~applies

    number = for_each(alts, _alt_number, int)
    genotype = _genotypes(records, number)[keep]
    depths = _depths(records, number)[keep] if with_depths else np.empty((*genotype.shape, 0), int)
    names = records.text(ID).filter(keep).to_pandas().to_numpy(object)
    carriers = for_each(records.genotypes, _NOT_REF.search, bool).reshape(records.shape)
    carried = np.flatnonzero(~keep)[carriers[~keep].any(axis=1)]
    snps = _Snps(loci[keep], names, ref[keep], alt[keep], genotype, depths)
    return snps, _Others(loci[carried], carriers[carried])


def _base(allele: str) -> int:
    return _BASES.index(allele.upper()) if allele.upper() in _BASES else _NOT_A_BASE


def _alt_base(alts: str) -> int:
    real = [allele for allele in alts.upper().split(",") if allele not in _PLACEHOLDERS]
    return _SEVERAL if len(real) > 1 else _base("".join(real))


def _alt_number(alts: str) -> int:
    """How genotypes call the first allele that is no placeholder."""
    numbered = enumerate(alts.upper().split(","), 1)
    return next((number for number, allele in numbered if allele not in _PLACEHOLDERS), 1)


def _genotypes(records: Records, alt: np.ndarray) -> np.ndarray:
    """Copies of the allele that has this number in each record."""
    calls = records.genotypes
    numbers = range(alt.max() + 1)
    copies = np.array([[_copies(call, n) for call in calls.categories] for n in numbers], np.int8)
    genotype = copies[alt[:, None], calls.codes.reshape(records.shape)]
    genotype[~records.calls_passed()] = keys.MISSING
    return genotype


def _depths(records: Records, alt: np.ndarray) -> np.ndarray:
    """Records x samples x (REF, ALT). Where either is missing, both are."""
    listed = pc.split_pattern(records.format_field("AD"), ",")
    depths = []
    for rank in (0, np.repeat(alt, records.shape[1])):
        text = elements(listed, rank)
        text = pc.if_else(pc.equal(text, "."), pa.scalar(None, text.type), text)
        depths.append(whole_numbers(text, f"{records.path}, field AD,", missing_ok=True))
    both = np.stack(depths, axis=-1)
    both[np.minimum(*depths) == ABSENT] = ABSENT
    return narrow(both, terms=2).reshape(*records.shape, 2)


def _mask_carriers(snps: _Snps, others: _Others) -> None:
    """Split from a record of several alleles, a genotype of 1/2 looks like REF/ALT."""
    if len(others.loci):
        order = np.argsort(others.loci, kind="stable")
        places, opens = np.unique(others.loci[order], return_index=True)
        carriers = np.logical_or.reduceat(others.carriers[order], opens)
        at, found = find_loci(places, snps.loci)
        row, sample = np.nonzero(carriers[at[found]])
        snps.genotype[np.flatnonzero(found)[row], sample] = keys.MISSING


def _one_at_each_place(snps: _Snps, left_out: Counter[str]) -> _Snps:
    """SNPs that share a position are the alleles of one multi-allelic site, or mere repeats."""
    site, first_of_site = distinct_loci(snps.loci)
    if len(first_of_site) == len(site):
        return snps
    snp, first = distinct_loci((site * len(_BASES) + snps.ref) * len(_BASES) + snps.alt)
    again = np.flatnonzero(first[snp] != np.arange(len(snp)))
    original = first[snp[again]]
    row, sample = np.nonzero(snps.genotype[again] != snps.genotype[original])
    snps.genotype[original[row], sample] = keys.MISSING
    keep = first[np.bincount(site[first])[site[first]] == 1]
    left_out.update(repeated=len(again), multiallelic=len(first) - len(keep))
    return _Snps(*(values[keep] for values in snps))


def _var(snps: _Snps, contigs: pd.Index) -> pd.DataFrame:
    var = site_frame(Coordinates(contigs, snps.loci))
    var[keys.ID] = snps.name
    for key, codes in ((keys.REF, snps.ref), (keys.ALT, snps.alt)):
        var[key] = used_categories(codes, pd.Index(_BASES))
    return var


def _copies(call: str, alt: int) -> int:
    """A haploid call counts as a homozygote. One that is partly missing, or polyploid, is none."""
    alleles = re.split("[/|]", call.lstrip("/|"))
    if len(alleles) > 2 or not set(alleles) <= {"0", str(alt)}:
        return keys.MISSING
    return alleles.count(str(alt)) * 2 // len(alleles)

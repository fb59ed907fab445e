"""Biallelic SNPs, with genotypes and allele depths, from VCF or BCF."""

import re
from array import array
from collections import Counter
from functools import cache
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pandas as pd

from skmeth._extras import require
from skmeth._layout import keys
from skmeth._layout.sites import join_names
from skmeth.io._files import PathLike, existing
from skmeth.io._text import opened

_PLACEHOLDERS = ("<*>", "<NON_REF>", "<X>", "*")
_BASES = frozenset("ACGT")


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
        return stream.read(16) == b"##fileformat=VCF"


def read_vcf(path: PathLike, with_depths: bool) -> Variants:
    path, pysam = existing(path), require("pysam")
    try:
        with pysam.VariantFile(path) as vcf:
            variants = _collect(vcf, with_depths)
    except (OSError, ValueError, NotImplementedError) as error:
        raise ValueError(
            f"{path} cannot be read as VCF or BCF ({error}). If it is empty or truncated, copy it "
            "again; if it is compressed, use bgzip."
        ) from error
    if not len(variants.var):
        raise ValueError(
            f"{path} has no biallelic SNP that passed its filters; left out: {variants.left_out}. "
            "Give a file of SNPs."
        )
    return variants


def _collect(vcf: Any, with_depths: bool) -> Variants:
    samples, left_out = pd.Index(list(vcf.header.samples), dtype=object), Counter[str]()
    rows, genotypes, depths = [], array("b"), array("q")
    for record in vcf:
        # Splitting htslib's own text is many times as fast as asking pysam for each sample.
        chrom, pos, name, ref, alts, _, status, _, *calls = str(record).rstrip("\n").split("\t")
        alleles = alts.upper().split(",")
        real = [allele for allele in alleles if allele not in _PLACEHOLDERS]
        if reason := _objection(ref.upper(), real, status):
            left_out[reason] += 1
            continue
        rows.append((chrom, int(pos), name, ref.upper(), real[0]))
        alt, tags = alleles.index(real[0]) + 1, calls[0].split(":") if calls else []
        genotypes.extend([_copies(call, alt) for call in _field(calls[1:], tags, "GT")])
        if with_depths:
            for call in _field(calls[1:], tags, "AD"):
                counts = call.split(",")
                known = len(counts) > alt and "." not in (counts[0], counts[alt])
                depths.extend((int(counts[0]), int(counts[alt])) if known else (-1, -1))

    var = pd.DataFrame(rows, columns=[keys.CHROM, keys.POS, "id", keys.REF, keys.ALT])
    # Records that share a position are the alleles of one multi-allelic site, or mere repeats.
    repeated = var.duplicated([keys.CHROM, keys.POS, keys.REF, keys.ALT])
    split = var[~repeated].duplicated([keys.CHROM, keys.POS], keep=False)
    keep = (~split).reindex(var.index, fill_value=False).to_numpy(bool)
    left_out.update({"repeated": int(repeated.sum()), "multiallelic": int(split.sum())})
    var = var[keep].astype(dict.fromkeys([keys.CHROM, keys.REF, keys.ALT], "category"))
    var.index = join_names(var[keys.CHROM], ":", var[keys.POS])
    shape = len(rows), len(samples)
    genotype = np.frombuffer(genotypes, np.int8).reshape(shape)[keep].T.copy()
    both = np.frombuffer(depths, np.int64).reshape(*shape, 2 * with_depths)[keep].T
    return Variants(var, samples, genotype, both, dict(+left_out))


def _objection(ref: str, alts: list[str], status: str) -> str | None:
    if len(alts) > 1:
        return "multiallelic"
    if not alts or ref not in _BASES or alts[0] not in _BASES:
        return "not_a_snp"
    return None if status in ("PASS", ".") else "filtered"


def _field(calls: list[str], tags: list[str], tag: str) -> list[str]:
    if tag not in tags:
        return ["."] * len(calls)
    at = tags.index(tag)
    return [(call + ":." * at).split(":", at + 1)[at] for call in calls]


@cache
def _copies(call: str, alt: int) -> int:
    """A haploid call counts as a homozygote. One that is partly missing, or polyploid, is none."""
    alleles = re.split("[/|]", call.lstrip("/|"))
    if len(alleles) > 2 or not set(alleles) <= {"0", str(alt)}:
        return keys.MISSING
    return alleles.count(str(alt)) * 2 // len(alleles)

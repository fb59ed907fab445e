"""Biallelic SNPs, with genotypes and allele depths, from VCF or BCF."""

import re
import shutil
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pandas as pd

from skmeth._extras import require
from skmeth._genome.coordinates import ContigNumbers
from skmeth._layout import keys
from skmeth._layout.sites import site_frame
from skmeth.io._bgzf import check_whole_bgzf, is_bgzf, is_gzip
from skmeth.io._files import PathLike, existing
from skmeth.io._text import opened
from skmeth.io._values import ABSENT

_PLACEHOLDERS = ("<*>", "<NON_REF>", "<X>", "*")
_BASES = frozenset("ACGT")
# Imputation servers mark in FILTER the SNPs that were on the array.
_PASSING = frozenset(("PASS", ".", "GENOTYPED", "GENOTYPED_ONLY"))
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
        return stream.read(16).startswith((b"##fileformat=VCF", b"BCF\x02"))


@contextmanager
def open_vcf(path: PathLike) -> Iterator[Any]:
    """A ``pysam.VariantFile``. Whatever goes wrong in reading it is put down to the file."""
    path = existing(path)
    check_whole_bgzf(path)
    with _for_htslib(path) as readable:
        try:
            with require("pysam").VariantFile(readable) as vcf:
                yield vcf
        except (OSError, ValueError) as error:
            raise ValueError(
                f"{path} cannot be read as VCF or BCF ({error}). It needs a whole header, and the "
                "same tab-separated columns in every record; htslib has printed what it found."
            ) from error


def read_vcf(path: PathLike, *, with_depths: bool) -> Variants:
    with open_vcf(path) as vcf:
        samples = pd.Index(list(vcf.header.samples), dtype=object)
        records = _Records(samples, with_depths=with_depths)
        for record in vcf:
            # Splitting htslib's own text is many times as fast as asking for each sample.
            records.add(str(record).rstrip("\n").split("\t"))
    variants = records.variants()
    if not len(variants.var):
        raise ValueError(
            f"{path} has no biallelic SNP that passed its filters; left out: {variants.left_out}. "
            "Give a file of SNPs."
        )
    return variants


@contextmanager
def _for_htslib(path: str) -> Iterator[str]:
    """pysam opens BGZF but not plain gzip, so that is unpacked first."""
    if is_bgzf(path) or not is_gzip(path):
        yield path
        return
    with TemporaryDirectory() as folder:
        unpacked = Path(folder, "unpacked.vcf")
        with opened(path) as stream, unpacked.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield str(unpacked)


class _Records:
    """Gathers a file's SNPs, and who carries an allele of a record that is left out."""

    def __init__(self, samples: pd.Index, *, with_depths: bool) -> None:
        self.samples = samples
        self.with_depths = with_depths
        self.left_out: Counter[str] = Counter()
        self.snps: list[tuple[str, int, str, str, str]] = []
        self.genotypes = array("b")
        self.depths = array("q")
        self.carriers: dict[tuple[str, int], array[int]] = {}

    def add(self, fields: list[str]) -> None:
        chrom, pos, name, ref, alts, _, status = fields[:7]
        tags = fields[8].split(":") if len(fields) > 8 else []
        calls = fields[9:]
        alleles = alts.upper().split(",")
        real = [allele for allele in alleles if allele not in _PLACEHOLDERS]
        genotypes = format_field(calls, tags, "GT")
        if reason := _objection(ref.upper(), real, status):
            self.left_out[reason] += 1
            if carriers := [i for i, call in enumerate(genotypes) if _carries_alt(call)]:
                self.carriers.setdefault((chrom, int(pos)), array("i")).extend(carriers)
            return
        self.snps.append((chrom, int(pos), name, ref.upper(), real[0]))
        alt = alleles.index(real[0]) + 1
        if "FT" in tags:
            verdicts = zip(genotypes, format_field(calls, tags, "FT"), strict=True)
            genotypes = [call if passes(verdict) else "." for call, verdict in verdicts]
        self.genotypes.extend([_copies(call, alt) for call in genotypes])
        if self.with_depths:
            for call in format_field(calls, tags, "AD"):
                self.depths.extend(_depths(call, alt))

    def variants(self) -> Variants:
        snps = pd.DataFrame(self.snps, columns=[keys.CHROM, keys.POS, keys.ID, keys.REF, keys.ALT])
        shape = len(snps), len(self.samples)
        genotype = np.frombuffer(self.genotypes, np.int8).reshape(shape).copy()
        depths = np.frombuffer(self.depths, np.int64).reshape(*shape, 2 * self.with_depths)
        # Split from a record of several alleles, a genotype of 1/2 looks like REF/ALT.
        for row, (chrom, pos, *_) in enumerate(self.snps):
            if (chrom, pos) in self.carriers:
                genotype[row, self.carriers[chrom, pos]] = keys.MISSING

        in_file_order = pd.Categorical(snps[keys.CHROM], pd.Index(snps[keys.CHROM].unique()))
        var = site_frame(ContigNumbers().number(in_file_order, snps[keys.POS]))
        var[keys.ID] = snps[keys.ID].array
        for key in (keys.REF, keys.ALT):
            var[key] = pd.Categorical(snps[key])
        # SNPs that share a position are the alleles of one multi-allelic site, or mere repeats.
        repeated = var.duplicated([keys.CHROM, keys.POS, keys.REF, keys.ALT]).to_numpy()
        distinct = var.index[~repeated]
        split = ~repeated & var.index.isin(distinct[distinct.duplicated()])
        keep = ~repeated & ~split
        first = var.index[keep].get_indexer(var.index[repeated])
        kept = genotype[keep]
        for row, again in zip(first[first >= 0], genotype[repeated][first >= 0], strict=True):
            kept[row, kept[row] != again] = keys.MISSING
        self.left_out.update(repeated=int(repeated.sum()), multiallelic=int(split.sum()))
        return Variants(
            var[keep], self.samples, kept.T.copy(), depths[keep].T, dict(+self.left_out)
        )


def _objection(ref: str, alts: list[str], status: str) -> str | None:
    if len(alts) > 1:
        return "multiallelic"
    if not alts or ref not in _BASES or alts[0] not in _BASES:
        return "not_a_snp"
    return None if passes(status) else "filtered"


@cache
def passes(status: str) -> bool:
    return _PASSING.issuperset(status.split(";"))


@cache
def _carries_alt(call: str) -> bool:
    return bool(_NOT_REF.search(call))


def format_field(calls: list[str], tags: list[str], tag: str) -> list[str]:
    """One FORMAT field of every sample, which may leave out its last fields."""
    if tag not in tags:
        return ["."] * len(calls)
    at = tags.index(tag)
    return [(call + ":." * at).split(":", at + 1)[at] for call in calls]


def _depths(call: str, alt: int) -> tuple[int, int]:
    counts = call.split(",")
    if len(counts) <= alt or "." in (counts[0], counts[alt]):
        return ABSENT, ABSENT
    return int(counts[0]), int(counts[alt])


@cache
def _copies(call: str, alt: int) -> int:
    """A haploid call counts as a homozygote. One that is partly missing, or polyploid, is none."""
    alleles = re.split("[/|]", call.lstrip("/|"))
    if len(alleles) > 2 or not set(alleles) <= {"0", str(alt)}:
        return keys.MISSING
    return alleles.count(str(alt)) * 2 // len(alleles)

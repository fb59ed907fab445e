"""Genotypes, however they are written, and a check of them against the reads."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData

from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth._layout.spellings import MISSING_SPELLINGS
from skmeth.io._assemble import check_distinct_sites, match_sites
from skmeth.io._tables.cells import Cells, locate_cells
from skmeth.io._tables.matrices import spread
from skmeth.io._tables.table import Rows, Source, Table, read_table
from skmeth.io._values import labels, mostly, one_label, upper_case
from skmeth.io._variants.vcf import is_vcf, read_vcf

Genotypes: TypeAlias = Source | AnnData
HETEROZYGOUS = "heterozygous"
SNP_FIELDS = ("ref", "alt", "allele_a", "allele_b", "strand")

_NO_CALL = {*map(str.upper, MISSING_SPELLINGS), "-1", "-", "--", "NC", "NN", "NOCALL", "..", "-/-"}
# Wider than what is read, so that a sample of "het" and "hom" is refused, and not set aside.
_CALL = re.compile(r"\d(\.0+)?|[\w.][/| ][\w.]|[A-Z]{1,2}|H[EO][TM]\w*")
_UNKNOWN = -2
_CELLS_AT_ONCE = 2**17  # which keeps the numbering of calls in the cache

# A sample is refused if this share of its homozygotes' reads is surely on the other allele.
# Sequencing errors give under 1%, Hu et al.'s simulation 10%, and a stranger's genotypes 25-50%.
_MAX_CONTRADICTION = 0.15
_SURELY = 3.5  # standard errors, which keeps a cohort of hundreds from a false alarm
_FEWEST_HOMOZYGOTES = 10


def read_genotypes(
    source: Genotypes,
    *,
    columns: Mapping[str, str] | None = None,
    alleles: Source | None = None,
    samples: Sequence[str] | None = None,
) -> AnnData:
    """Read the genotypes of biallelic SNPs.

    Parameters
    ----------
    source : path or DataFrame
        A VCF or BCF, or a table that is long (``sample``, ``genotype``) or has a column for each
        sample. Genotypes are copies of ALT, as in ``0/1``, bases, or an array's ``AB``.
    columns : mapping, optional
        From field to the table's column, where the usual names do not serve.
    alleles : path or DataFrame, optional
        For ``AB`` genotypes: each SNP's ``allele_a`` and ``allele_b``, as forward-strand bases.
    samples : list of str, optional
        The samples of a wide table, if other columns look like genotypes too.

    Returns
    -------
    AnnData
        Samples x SNPs, with ``layers["genotype"]`` and no ``X``. ``uns["variants_left_out"]``
        counts the records that were not used, by reason. A call that failed its ``FT``, or whose
        sample carries another allele at that position, is -1.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"SNP": ["rs1", "rs2"], "anna": ["0/1", "1/1"], "ben": ["0/0", "./."]})
    >>> read_genotypes(table).layers["genotype"].tolist()
    [[1, 2], [0, -1]]
    """
    if isinstance(source, AnnData):
        if keys.GENOTYPE not in source.layers:
            raise ValueError("The AnnData has no layers['genotype']. Make it with read_genotypes.")
        return source
    if isinstance(source, list | tuple | dict):
        raise ValueError(
            "Genotypes must be in one file. Call the samples jointly, or join their VCFs with "
            "bcftools merge; there, --missing-to-ref takes an absent SNP for a REF homozygote."
        )
    left_out = {}
    if is_vcf(source):
        refuse_for_vcf(source, columns=columns, samples=samples)
        variants = read_vcf(source, with_depths=False)
        var, names, genotype = variants.var, variants.samples, variants.genotype
        left_out = variants.left_out
    else:
        table = read_table(source, columns)
        rows = snp_rows(table)
        cells = locate_cells(
            table, ["genotype"], SNP_FIELDS, samples=samples, could_be_sample=_holds_genotypes
        )
        calls = parse_genotypes(table, cells, rows, alleles)
        var, matrices = spread(table, cells, rows, {keys.GENOTYPE: calls})
        names, genotype = cells.samples, matrices[keys.GENOTYPE]
    uns = {keys.VARIANTS_LEFT_OUT: left_out}
    return new_anndata(
        None, pd.DataFrame(index=names), var, layers={keys.GENOTYPE: genotype}, uns=uns
    )


def refuse_for_vcf(path: object, **parameters: object) -> None:
    given = [name for name, value in parameters.items() if value is not None]
    if given:
        raise ValueError(f"{path} is a VCF, and {given[0]}= is for tables. Leave it out.")


def _holds_genotypes(values: pa.ChunkedArray) -> bool:
    """Whether most cells are genotypes. The parser then names any that is not."""
    return mostly(values, lambda call: _CALL.fullmatch(call.upper()), _is_no_call)


def _is_no_call(call: str) -> bool:
    return call.upper() in _NO_CALL


def snp_rows(table: Table) -> Rows:
    rows = table.rows([keys.REF, keys.ALT])
    for key in {keys.REF, keys.ALT} & set(rows.details):
        rows.details[key] = upper_case(rows.details[key])
    if strand := table.find("strand"):
        rows.details[keys.STRAND] = labels(table.data[strand])
    return rows


def require_snp_columns(var: pd.DataFrame, source: Genotypes) -> None:
    name = "The table" if isinstance(source, pd.DataFrame | AnnData) else source
    absent = [key for key in (keys.CHROM, keys.POS, keys.REF, keys.ALT) if key not in var]
    if absent:
        raise ValueError(f"{name} has no '{absent[0]}'. SNPs need chrom, pos, ref and alt here.")


def parse_genotypes(table: Table, cells: Cells, rows: Rows, alleles: Source | None) -> np.ndarray:
    """Copies of ALT, for each of ``cells``."""
    names = cells.columns["genotype"]
    columns = (table.data[name].cast(pa.string()) for name in names)
    calls = labels(pa.chunked_array([chunk for each in columns for chunk in each.chunks]))
    bases = _alleles_by_row(table, rows, alleles)
    if "allele_a" not in bases and calls.categories.str.fullmatch("(?i)[AB]/?B").any():
        raise ValueError(
            f"{table.name} has an array's AB genotypes, whose A and B are not REF and ALT. Give "
            "alleles=, a table of each SNP's allele_a and allele_b."
        )
    # Each distinct pair of a call and a SNP's alleles is parsed once.
    kind, kinds = _kinds_of_snp(list(bases.values()))
    texts = ["", *calls.categories.str.upper()]  # the first is for an empty cell, whose code is -1
    copies = np.empty((len(names), table.n_rows), np.int8)
    parsed = cache(lambda pair: _copies(texts[pair % len(texts)], *kinds[pair // len(texts)]))
    codes = calls.codes.reshape(copies.shape)
    step = _CELLS_AT_ONCE // len(names) + 1
    for part in (slice(start, start + step) for start in range(0, table.n_rows, step)):
        pair, pairs = pd.factorize((kind[part] * len(texts) + 1 + codes[:, part]).ravel())
        copies[:, part] = np.array([*map(parsed, pairs)], np.int8)[pair].reshape(len(names), -1)
    if (unknown := copies == _UNKNOWN).any():
        first = int(unknown.argmax())
        raise ValueError(
            f"{table.name} has the unknown genotype '{calls[first]}' "
            f"{cells.describe(unknown, rows)}, whose alleles are "
            f"{kinds[kind[first % table.n_rows]]}. Give 0, 1 or 2, 0/1, or bases that match the "
            "ref and alt columns; if this is a strand flip, give forward-strand bases; and for a "
            "list of heterozygous SNPs, use count_alleles(heterozygous=True)."
        )
    return copies


def _alleles_by_row(table: Table, rows: Rows, alleles: Source | None) -> dict[str, pd.Categorical]:
    """REF and ALT, and an array's A and B if they are given."""
    unstated = one_label("", table.n_rows)
    bases = {key: rows.details.get(key, unstated) for key in (keys.REF, keys.ALT)}
    if alleles is not None:
        chip = read_table(alleles)
        probes = chip.rows()
        check_distinct_sites(probes.site, probes.name)
        at = match_sites(probes.sites, rows.var(), chip.name)[rows.site]
    elif table.find("allele_a"):
        chip, at = table, np.arange(table.n_rows)
    else:
        return bases
    for field in ("allele_a", "allele_b"):
        letters = upper_case(chip.text(chip.require(field)))
        letters = letters.set_categories(letters.categories.union(["?"]))
        bases[field] = letters.take(at, allow_fill=True, fill_value="?")
    return bases


def _kinds_of_snp(bases: Sequence[pd.Categorical]) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """A number for each row's alleles, and those by number."""
    kind = np.zeros(len(bases[0]), np.int64)
    kinds: list[tuple[str, ...]] = [()]
    for allele in bases:
        letters = list(allele.categories)
        if len(letters) > 1:
            kind, found = pd.factorize(kind * len(letters) + allele.codes)
        else:
            found = np.arange(len(kinds))
        kinds = [(*kinds[i // len(letters)], letters[i % len(letters)]) for i in found]
    return kind, kinds


def _copies(call: str, ref: str, alt: str, *chip: str) -> int:
    if call in _NO_CALL or re.fullmatch(r"\.[/|].|.[/|]\.", call):
        return keys.MISSING
    if re.fullmatch(r"[012](\.0+)?", call):
        return int(call[0])
    if re.fullmatch("[01][/|][01]", call):
        return call.count("1")
    letters = list(re.sub("[/| ]", "", call))
    if chip:
        letters = [dict(zip("AB", chip, strict=True)).get(letter, "?") for letter in letters]
    return letters.count(alt) if len(letters) == 2 and set(letters) <= {ref, alt} else _UNKNOWN


def check_reads_match(adata: AnnData) -> None:
    """Raise for samples whose reads contradict their homozygous genotypes."""
    suspects = {}
    totals, alts, genotypes = adata.X, adata.layers[keys.ALT], adata.layers[keys.GENOTYPE]
    for j, name in enumerate(adata.obs_names):
        total, alt, genotype = totals[j], alts[j], genotypes[j]
        for copies in (0, 2):  # apart, or the many true 0s at rare variants would hide a swap
            cells = np.flatnonzero((genotype == copies) & (total > 0))
            wrong = np.abs(alt[cells] / total[cells] - copies / 2)
            if len(wrong) < _FEWEST_HOMOZYGOTES:
                continue
            error = np.sqrt(_MAX_CONTRADICTION / len(wrong))  # a share's variance is below its mean
            if wrong.mean() - _SURELY * error > _MAX_CONTRADICTION:
                suspects[name] = f"'{name}' ({wrong.mean():.0%})"
    if suspects:
        raise ValueError(
            "Reads contradict the genotypes: many at homozygous SNPs carry the other allele in "
            f"{', '.join(suspects.values())}. Look for swapped samples, a strand flip, or swapped "
            "REF and ALT. To look at the counts as they are, use check_genotypes=False."
        )

"""Genotypes, however they are written, and a check of them against the reads."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData

from skmeth._layout import keys
from skmeth._layout.outputs import new_anndata
from skmeth.io._assemble import match_sites
from skmeth.io._tables.table import Cells, Source, Table
from skmeth.io._text import MISSING, labels
from skmeth.io._variants.vcf import is_vcf, read_vcf

Genotypes: TypeAlias = Source | AnnData
LEFT_OUT = "variants_left_out"
HETEROZYGOUS = "heterozygous"

_NO_CALL = {*(text.upper() for text in MISSING), "-1", "-", "--", "NC", "NN", "NOCALL", "..", "-/-"}
_UNKNOWN = -2

# A sample is refused if this share of its homozygotes' reads is surely on the other allele.
# Sequencing errors give under 1%, Hu et al.'s simulation 10%, and a stranger's genotypes 25-50%.
_MAX_CONTRADICTION = 0.15


def read_genotypes(
    source: Genotypes, *, columns: Mapping[str, str] | None = None, alleles: Source | None = None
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

    Returns
    -------
    AnnData
        Samples x SNPs, with ``layers["genotype"]`` and no ``X``. ``uns["variants_left_out"]``
        counts the records that were not used, by reason.
    """
    if isinstance(source, AnnData):
        if keys.GENOTYPE not in source.layers:
            raise ValueError("The AnnData has no layers['genotype']. Make it with read_genotypes.")
        return source
    if is_vcf(source):
        var, samples, genotype, _, left_out = read_vcf(source, with_depths=False)
    else:
        table = Table(source, columns)
        rows, cells = snp_rows(table), table.cells(["genotype"], bare=True)
        var, found = table.spread(
            cells, rows, {"genotype": parse_genotypes(table, cells, rows, alleles)}
        )
        samples, genotype, left_out = cells.samples, found["genotype"], {}
    obs = pd.DataFrame(index=samples)
    return new_anndata(None, obs, var, layers={keys.GENOTYPE: genotype}, uns={LEFT_OUT: left_out})


def snp_rows(table: Table) -> pd.DataFrame:
    rows = table.sites([keys.REF, keys.ALT])
    for key in rows.columns.intersection([keys.REF, keys.ALT]):
        rows[key] = rows[key].str.upper().astype("category")
    return rows


def parse_genotypes(
    table: Table, cells: Cells, rows: pd.DataFrame, alleles: Source | None
) -> np.ndarray:
    """Copies of ALT, for each of ``cells``."""
    names = cells.columns["genotype"]
    calls = labels(pa.concat_arrays([table.data[name].cast(pa.string()) for name in names]))
    bases = rows.reindex(columns=[keys.REF, keys.ALT])
    if alleles is not None or table.find("allele_a"):
        chip = table if alleles is None else Table(alleles)
        at = np.arange(len(rows)) if alleles is None else match_sites(chip.sites(), rows, chip.name)
        for field in ("allele_a", "allele_b"):
            letters = np.asarray(pd.Series(chip.text(chip.require(field))).str.upper())
            bases[field] = np.where(at >= 0, letters[at], "?")
    elif calls.categories.str.fullmatch("(?i)[AB]/?B").any():
        raise ValueError(
            f"{table.name} has an array's AB genotypes, whose A and B are not REF and ALT. Give "
            "alleles=, a table of each SNP's allele_a and allele_b."
        )
    kind, kinds = pd.MultiIndex.from_frame(bases.astype(object).fillna("")).factorize()
    texts = [*calls.categories.str.upper(), ""]
    index, seen = pd.factorize(kind[cells.row] * len(texts) + calls.codes % np.int64(len(texts)))
    copies = np.array(
        [_copies(texts[i % len(texts)], *kinds[i // len(texts)]) for i in seen], np.int8
    )[index]
    for i in np.flatnonzero(copies == _UNKNOWN)[:1]:
        raise ValueError(
            f"{table.name} has the unknown genotype '{calls[i]}' for sample "
            f"'{cells.samples[cells.sample[i]]}' at '{rows.index[cells.row[i]]}', whose alleles "
            f"are {kinds[kind[cells.row[i]]]}. Give 0, 1 or 2, 0/1, or bases that match the ref "
            "and alt columns; if this is a strand flip, give forward-strand bases; and for a "
            "list of heterozygous SNPs, use count_alleles(heterozygous=True)."
        )
    return copies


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


def match_sample(names: list[str], people: pd.Index, source: str) -> int:
    """The genotyped sample that bears one of these names, else the longest that starts one."""
    if list(people) == [""]:  # one genotype column without a name serves all
        return 0
    for name in names:
        if name in people:
            return people.get_loc(name)
    starts = [p for p in people if any(re.match(re.escape(p) + r"[._\- ]", name) for name in names)]
    if not starts:
        raise ValueError(
            f"{source} is of sample {' or '.join(map(repr, names))}, but the genotypes are of "
            f"{list(people[:8])}. Say which it is with people={{'{names[0]}': ...}}."
        )
    return people.get_loc(max(starts, key=len))


def check_reads_match(adata: AnnData) -> None:
    """Raise for samples whose reads contradict their homozygous genotypes."""
    suspects = {}
    layers = adata.X, adata.layers[keys.ALT], adata.layers[keys.GENOTYPE]
    for name, total, alt, genotype in zip(adata.obs_names, *layers, strict=True):
        for copies in (0, 2):  # apart, or the many true 0s at rare variants would hide a swap
            cells = (genotype == copies) & (total > 0)
            wrong = np.abs(alt[cells] / total[cells] - copies / 2)
            if (
                len(wrong) >= 10
                and wrong.mean() - 3.5 * (0.15 / len(wrong)) ** 0.5 > _MAX_CONTRADICTION
            ):
                suspects[name] = f"'{name}' ({wrong.mean():.0%})"
    if suspects:
        raise ValueError(
            "Reads contradict the genotypes: many at homozygous SNPs carry the other allele in "
            f"{', '.join(suspects.values())}. Look for swapped samples, a strand flip, or swapped "
            "REF and ALT. To look at the counts as they are, use check_genotypes=False."
        )

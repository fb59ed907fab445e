"""Whose genotypes a sample has: by name, and never by order."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd
from anndata import AnnData

from skmeth._layout import keys
from skmeth.io._files import sample_name
from skmeth.io._tables.cells import UNNAMED
from skmeth.io._tables.fields import FIELDS, plain_name

_GAP = re.compile(r"[._\- ]")


def match_people(
    names: Sequence[Sequence[str]],
    genotyped: pd.Index,
    people: Mapping[str, str] | None,
    obs: pd.DataFrame,
) -> list[int]:
    """For each sample, given what it may be called, its row among the genotypes.

    The last of a sample's ``names`` is where it came from, such as its path.
    ``people`` comes first, then a column of ``obs`` that names people, then the sample's names.
    """
    told = {str(sample): str(person) for sample, person in (people or {}).items()}
    every_name = {name for each in names for name in each}
    strangers = [sample for sample in told if sample not in every_name]
    if strangers:
        raise ValueError(
            f"people= has '{strangers[0]}', which is none of the samples "
            f"{[each[0] for each in names[:8]]}. Correct it, or take it out."
        )
    if list(genotyped) == [UNNAMED]:  # one genotype column without a name serves all
        return [0] * len(names)
    listed, register = _listed_people(obs, genotyped), _Register(genotyped)
    rows = []
    for j, own in enumerate(names):
        given = [told[name] for name in own if name in told] or listed[j : j + 1]
        row = register.exactly(given[:1]) if given else register.by_own_names(own)
        if row is None:
            found = f"of '{given[0]}'" if given else f"of sample {' or '.join(map(repr, own[:-1]))}"
            raise ValueError(
                f"{own[-1]} is {found}, but the genotypes are of {list(genotyped[:8])}. Say which "
                f"it is with people={{'{own[0]}': ...}}."
            )
        rows.append(row)
    return rows


def people_table(rows: Sequence[int], genotyped: pd.Index, samples: pd.Index) -> pd.DataFrame:
    """An ``obs`` that names each sample's person, unless the genotypes have no names."""
    table = pd.DataFrame(index=samples)
    if any(genotyped):
        table[keys.PERSON] = pd.Series(genotyped[list(rows)], samples, "category")
    return table


def _listed_people(obs: pd.DataFrame, genotyped: pd.Index) -> list[str]:
    """The column ``person``, or one such as ``donor`` if it has any name of the genotypes.

    A donor's code may be of another register, where the genotypes are named by sample.
    """
    known = {plain_name(sample_name(name)) for name in genotyped}
    for key in obs.columns:
        listed = [str(name) for name in obs[key]]
        alike = not known.isdisjoint(plain_name(sample_name(name)) for name in listed)
        if plain_name(key) == keys.PERSON or (plain_name(key) in FIELDS["person"] and alike):
            return listed
    return []


class _Register:
    """Finds people by name. Callers name them by their files, as in ``run/x.sorted.bam``."""

    def __init__(self, genotyped: pd.Index) -> None:
        short = [sample_name(name) for name in genotyped]
        self._short = set(short)
        self._spellings = _rows_by_name(list(genotyped)), _rows_by_name(short)

    def exactly(self, names: Sequence[str]) -> int | None:
        found = (rows[name] for rows in self._spellings for name in names if name in rows)
        return next(found, None)

    def by_own_names(self, names: Sequence[str]) -> int | None:
        """The person who bears one of these names, else the longest that starts one."""
        if (row := self.exactly(names)) is not None:
            return row
        starts = (name[: gap.start()] for name in names[:-1] for gap in _GAP.finditer(name))
        known = [start for start in starts if start in self._short]
        return self.exactly([max(known, key=len)]) if known else None


def _rows_by_name(names: Sequence[str]) -> dict[str, int]:
    """Of those that occur once."""
    counts = Counter(names)
    return {name: row for row, name in enumerate(names) if counts[name] == 1}


def people_of(adata: AnnData) -> pd.Index:
    """Each sample's person, which is the sample itself unless ``obs`` says otherwise."""
    if keys.PERSON in adata.obs:
        return pd.Index(adata.obs[keys.PERSON].astype(str))
    return adata.obs_names

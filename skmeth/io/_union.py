"""Put the samples of several files or data sets on the sites of them all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from skmeth._genome.coordinates import ContigNumbers, as_categorical, distinct_loci, used_categories
from skmeth._layout import keys
from skmeth._layout.sites import join_names
from skmeth.io._assemble import check_distinct_sites, check_sites_agree, has_places, match_sites

_THE_SAME_EVERYWHERE = (keys.REF, keys.ALT, keys.REGION)
_SITES_TO_TELL = 100  # two sets of so many share some, if they are of one genome


class Union(NamedTuple):
    var: pd.DataFrame  # the sites by first appearance
    columns: list[np.ndarray]  # for each source, where its sites are among those

    def stack(self, matrices: Sequence[np.ndarray], absent: int) -> np.ndarray:
        """The sources' samples x sites, one under another."""
        shape = sum(map(len, matrices)), len(self.var)
        stacked = np.full(shape, absent, np.result_type(*{each.dtype for each in matrices}))
        rows = iter(stacked)
        for matrix, at in zip(matrices, self.columns, strict=True):
            for values in matrix:
                next(rows)[at] = values
        return stacked


def check_distinct_samples(names: Iterable[pd.Index], kind: str) -> None:
    repeated = [name for name, n in Counter(n for each in names for n in each).items() if n > 1]
    if repeated:
        raise ValueError(
            f"Sample '{repeated[0]}' is in more than one {kind}. Give each its own name; "
            "pool_replicates can then add them up."
        )


def union_of_sites(tables: Sequence[pd.DataFrame], what: str) -> Union:
    """Sites are matched by place if the tables give it, else by name."""
    if len({has_places(table) for table in tables}) > 1:
        raise ValueError(f"Only some of {what} have chrom and pos. Give them to all, or to none.")
    columns = _site_numbers(tables)
    n_known = 0
    fresh: list[pd.DataFrame] = []  # each table's rows for the sites that no earlier one has
    for number, (table, at) in enumerate(zip(tables, columns, strict=True), 1):
        check_distinct_sites(at, table.index.__getitem__)
        is_new = at >= n_known
        if min(n_known, len(table)) >= _SITES_TO_TELL and is_new.all():
            raise ValueError(
                f"No site of number {number} of {what} is among the others': '{table.index[0]}' "
                f"against '{fresh[0].index[0]}'. Use one genome build, and one set of contig names."
            )
        earlier = [key for key in table.columns if fresh and key not in fresh[0].columns]
        if earlier:  # the first table that has a column gives it to the sites before it too
            before = stacked_tables(fresh)
            given = table[earlier].set_axis(at).reindex(np.arange(n_known))
            fresh = [before.assign(**{key: given[key].array for key in earlier})]
        fresh.append(table[is_new])
        n_known += int(is_new.sum())
    var = stacked_tables(fresh)
    for table, at in zip(tables[1:], columns[1:], strict=True):
        check_sites_agree(table, var, at, what, _THE_SAME_EVERYWHERE)
    if has_places(var) and len(var) > len(tables[0]):
        _spell_contigs_alike(var)
    return Union(var, columns)


def _site_numbers(tables: Sequence[pd.DataFrame]) -> list[np.ndarray]:
    if has_places(tables[0]):
        contigs = ContigNumbers()
        loci = [contigs.number(table[keys.CHROM], table[keys.POS]).loci for table in tables]
        numbers = distinct_loci(np.concatenate(loci)).number
        return np.split(numbers, np.cumsum([len(table) for table in tables[:-1]], dtype=int))
    names, columns = tables[0].index[:0], []
    for table in tables:
        at = match_sites(pd.DataFrame(index=names), table)
        new = table.index[at < 0]
        at[at < 0] = len(names) + np.arange(len(new))
        columns.append(at)
        names = names.append(new) if len(new) else names
    check_distinct_sites(pd.factorize(names)[0], names.__getitem__)
    return columns


def _spell_contigs_alike(var: pd.DataFrame) -> None:
    """``chr1`` and ``1`` become whichever came first, also in the names that are places."""
    codes, names = var[keys.CHROM].array.factorize()
    chrom = pd.Categorical.from_codes(codes, pd.Index(names.tolist()))
    alike = ContigNumbers().number(chrom, var[keys.POS]).chrom
    var[keys.CHROM] = alike
    if len(alike.categories) < len(names):
        by_place = var.index == join_names(chrom.astype(str), ":", var[keys.POS])
        var.index = var.index.where(~by_place, join_names(alike, ":", var[keys.POS]))


def stacked_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Rows end to end. Categories stay categories, and a flag is False where it is absent."""
    tables = [table for table in tables if len(table)]
    kinds = {str(key): str(dtype) for table in tables for key, dtype in table.dtypes.items()}
    categorical = [key for key, kind in kinds.items() if kind == "category"]
    flags = [key for key, kind in kinds.items() if kind == "bool"]
    shared = {key: _shared_categories(tables, key) for key in categorical}
    filled = []
    for table in tables:
        table = table.astype({key: kind for key, kind in shared.items() if key in table})
        filled.append(table.assign(**{key: False for key in flags if key not in table}))
    joined = pd.concat(filled)
    for key in joined.columns[joined.dtypes == np.dtype(object)]:
        # Numbers in one table and words in another: h5ad cannot hold both in a column.
        if pd.api.types.infer_dtype(joined[key]).startswith("mixed"):
            joined[key] = joined[key].map(str, na_action="ignore").astype("category")
    for key in categorical:
        values = as_categorical(joined[key])
        joined[key] = used_categories(values.codes, values.categories)
    return joined


def _shared_categories(tables: Sequence[pd.DataFrame], key: str) -> pd.CategoricalDtype | type:
    """The type in which to join a column: categories if it is of words in all tables."""
    columns = [table.get(key) for table in tables]
    if any(each is None or each.dtype != "category" for each in columns):
        return object
    first, *others = (each.cat.categories for each in columns if each is not None)
    names = first.append(others).unique()
    return pd.CategoricalDtype(names.sort_values()) if names.inferred_type == "string" else object

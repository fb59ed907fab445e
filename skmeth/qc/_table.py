"""The table of samples."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.libraries import Survey, require_reads
from skmeth._assays.profiles import compare_samples, overview
from skmeth._blocks.threads import serial_blas
from skmeth._kernels.distributions import ratio
from skmeth._layout import keys
from skmeth._layout.annotations import sample_column
from skmeth._layout.finding import find_any_counts
from skmeth._layout.labels import Labels, as_labels, by_sample, refuse_other_order
from skmeth._layout.sites import require_coordinate_keys
from skmeth._layout.spellings import is_missing
from skmeth.qc._cohort import Cohort, group_numbers, standing
from skmeth.qc._libraries import failures, mean_levels, measure_conversion, site_roles


@serial_blas()
def check_samples(
    adata: AnnData,
    groups: str | Labels | None = None,
    *,
    spike_in: str | Collection[str] | None = None,
    layer: str | None = None,
    mc_layer: str = keys.MC,
    control: str = keys.MSPI,
    alt_layer: str = keys.ALT,
    genotype_layer: str = keys.GENOTYPE,
    chrom_key: str = keys.CHROM,
    pos_key: str = keys.POS,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Measure each sample, and flag those that failed, stand apart, repeat or are mislabelled.

    Parameters
    ----------
    adata : AnnData of shape (n_samples, n_sites)
        Counts of any assay. Samples with the same ``obs["person"]`` may have the same DNA.
    groups : str, array-like, Series or mapping, optional
        An ``obs`` column, or each sample's label. A sample is then judged against its own group,
        and flagged if it lies in another. Some may lack a label.
    spike_in : str or list of str, optional
        Unmethylated contigs, such as lambda or a plastid, on which to measure conversion. By
        default that is ``obs["conversion"]``, or else measured where ``var["context"]`` is CHH.
    layer, mc_layer, control, alt_layer, genotype_layer, chrom_key, pos_key : str
        Where the reads (None: ``X``), the assay's other counts and the coordinates are.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Returns
    -------
    DataFrame
        A row for each sample. ``flags`` says in words what is wrong with it, and is empty if
        nothing is. It has its ``reads``, the ``sites_covered`` and their mean ``depth``, its
        ``mean_level`` and its ``conversion``; NaN is what the assay cannot show. ``agreement`` with
        the other samples is 1 if only sampling noise sets them apart, and 0 if they are unrelated.
        It is given with the ``nearest`` sample too, and with its own and the closest other group.
        ``map_x`` and ``map_y`` place it on a map. ``failed``, ``outlier``, ``duplicate_of`` and
        ``resembles`` hold the flags one by one.

    Examples
    --------
    >>> from skmeth import datasets, qc
    >>> cpgs, _ = datasets.simulate_groups(3000, n_samples=(4, 4))
    >>> cpgs.obs.loc["sample0", "group"] = "group1"
    >>> table = qc.check_samples(cpgs, "group")
    >>> table.loc[table["flags"] != "", "flags"].to_dict()
    {'sample0': "resembles group 'group0' more than its own, 'group1'"}
    """
    counts = find_any_counts(
        adata,
        layer,
        mc_layer=mc_layer,
        control=control,
        alt_layer=alt_layer,
        genotype_layer=genotype_layer,
        also=(*keys.LEVEL_SUMS, *keys.SQUARES),
        n_jobs=n_jobs,
    )
    require_coordinate_keys(adata, chrom_key, pos_key)
    names = counts.samples
    if names.has_duplicates:
        raise ValueError(
            f"Several samples are called '{names[names.duplicated()][0]}'. Give each its own name, "
            "as obs_names_make_unique() does."
        )
    labels = None if groups is None else _read_groups(adata, groups)
    found = overview(counts, site_roles(adata, counts, spike_in, chrom_key))
    tallies = found.samples
    totals = {keys.TOTAL: tallies.reads, keys.MSPI: tallies.control}
    present = {role: reads for role, reads in totals.items() if role in counts.matrices}
    require_reads(counts, Survey(present, tallies.n_counted))

    conversion = measure_conversion(adata, tallies, on_spike_in=spike_in is not None)
    reasons = failures(counts, tallies, conversion, group_numbers(labels, len(names)))
    failed = np.array([bool(each) for each in reasons])
    # If all failed, as by their conversion, they can still be compared with one another.
    sound = np.flatnonzero(tallies.reads > 0 if failed.all() else ~failed)
    distances = compare_samples(counts, found).among(sound)
    cohort = Cohort(
        names[sound], distances, None if labels is None else labels[sound], _people(adata)[sound]
    )
    among_others = standing(cohort)
    failure = pd.Series([f"failed: {'; '.join(each)}" for each in reasons], names)
    flags = failure.where(failed, among_others.pop("flags"))

    table = pd.DataFrame({"flags": flags})
    if labels is not None:
        table["group"] = labels
    table["reads"] = tallies.reads.astype(np.int64)
    if keys.MSPI in present:
        table["control_reads"] = tallies.control.astype(np.int64)
    table["sites_covered"] = tallies.n_covered.astype(np.int64)
    table["depth"] = np.nan_to_num(ratio(present.get(keys.MSPI, tallies.reads), tallies.n_covered))
    table["mean_level"] = mean_levels(adata, counts, tallies, chrom_key, pos_key)
    table["conversion"] = conversion.rate
    outlier = among_others["outlier"].reindex(names, fill_value=False)
    table = table.join(among_others).assign(outlier=outlier)
    table.insert(list(table).index("outlier"), "failed", failed)
    return table


def _read_groups(adata: AnnData, groups: str | Labels) -> pd.Categorical:
    if isinstance(groups, str):
        values = sample_column(adata, groups, "groups", complete=False)
    else:
        refuse_other_order(groups, adata, "groups")
        values = by_sample(groups, adata.obs_names, "groups")
    labels = as_labels(values.mask(is_missing(values)), "groups")
    if len(labels.categories) == labels.notna().sum() > 2:
        raise ValueError(
            "groups gives no two samples the same label. Give groups, such as tissues, and not "
            "names or amounts."
        )
    return labels


def _people(adata: AnnData) -> np.ndarray:
    """A number for each sample's person. A sample that names none is a person of its own."""
    own = -1 - np.arange(adata.n_obs)
    if keys.PERSON not in adata.obs.columns:
        return own
    person = pd.factorize(sample_column(adata, keys.PERSON, keys.PERSON, complete=False))[0]
    return np.where(person >= 0, person, own)

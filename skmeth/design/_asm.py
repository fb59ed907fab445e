"""What a screen for ASM finds."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skmeth import datasets, metrics
from skmeth._estimators.asm.screener import ASMScreener
from skmeth._kernels.asm import states
from skmeth._parameters import one_or_many


def asm_power(
    depths: Iterable[float] = (3, 5, 7, 9),
    n_samples: Iterable[int] = (4,),
    *,
    pilot: ASMScreener | None = None,
    screener: ASMScreener | None = None,
    prevalence: float | None = None,
    n_snps: int = 10_000,
    n_repeats: int = 1,
    random_state: int = 0,
) -> pd.DataFrame:
    """What an ASM screen finds at each depth and number of people (Hu et al., section 3.2).

    Parameters
    ----------
    depths : iterable of float
        Mean reads of a sample at a typical methylated SNP.
    n_samples : iterable of int
    pilot : fitted ASMScreener, optional
        Gives all else to simulate, with its background scaled in step with the depth. By default
        the simulation is the paper's.
    screener : ASMScreener, optional
        By default ``ASMScreener()``.
    prevalence : float, optional
        The share of SNPs that are ASM, in place of the pilot's or the paper's.
    n_snps, n_repeats, random_state : int

    Returns
    -------
    DataFrame
        For each ``depth`` and ``n_samples``, the means of :func:`skmeth.metrics.call_rates`.

    Examples
    --------
    >>> asm_power([3, 9], n_snps=2000)["sensitivity"].is_monotonic_increasing
    True
    """
    rows, rng = [], np.random.default_rng(random_state)
    changes: dict[str, Any] = {} if prevalence is None else {"prevalence": prevalence}
    for depth, n, _ in product(one_or_many(depths), one_or_many(n_samples), range(n_repeats)):
        if pilot is None:
            snps, truth = datasets.simulate_hu2013(n_snps, n, depth, random_state=rng, **changes)
        else:
            settings = _asm_settings(pilot, depth) | changes
            snps, truth = datasets.simulate_asm(n_snps, n, depth, random_state=rng, **settings)
        calls = clone(screener or ASMScreener()).fit_predict(snps)
        rows.append({"depth": depth, "n_samples": n, **metrics.call_rates(truth, calls)})
    return pd.DataFrame(rows).groupby(["depth", "n_samples"], as_index=False, sort=False).mean()


def _asm_settings(pilot: ASMScreener, depth: float) -> dict[str, Any]:
    if not hasattr(pilot, "prevalence_"):
        raise ValueError("pilot must be a fitted ASMScreener with model='empirical'.")
    learned, share, libraries = pilot.parameters_, pilot.prevalence_, pilot.libraries_
    libraries = libraries[libraries["weight"] == libraries["weight"].max()]  # the main tissue
    strengths = pilot.strengths_
    methylated = libraries["background"] + libraries["signal"]
    return {
        "prevalence": share[states.REF_ASM] + share[states.ALT_ASM],
        "methylated": share[states.METHYLATED]
        / (share[states.METHYLATED] + share[states.UNMETHYLATED]),
        "background": depth * (libraries["background"] / methylated).median(),
        "library_sd": np.log(methylated).std(ddof=0),
        "enrichment_sd": learned["log_enrichment_sd"],
        "sizes": (learned["background_size"], learned["signal_size"]),
        "allele_dose": learned["allele_dose"],
        "allele_fraction": np.repeat(strengths.index, np.rint(100 * strengths).astype(int)),
        "graded": learned["graded_asm"],
        "reference_share": learned["reference_share"],
        "overdispersion": learned["allelic_overdispersion"],
        "homozygote_error": learned["homozygote_error"],
        "personal": learned[["switched_off", "switched_on"]].mean(),
        "genotype_error": learned["false_heterozygote"],
    }

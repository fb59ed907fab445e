"""The search for regions on real data."""

import inputs
from measure import DATA

from skmeth import DifferentialRegions

_BLOCK = 10_000  # bases


def _row(name, cpgs, y, **design):
    calls = DifferentialRegions(**design).fit(cpgs, y).results_.query("differs")
    blocks = calls[calls["end"] - calls["start"] > _BLOCK]
    return {
        "comparison": name,
        "calls": len(calls),
        "sites in them": calls["n_sites"].sum(),
        "calls over 10 kb": len(blocks),
        "sites in those": blocks["n_sites"].sum(),
    }


def real_regions():
    if not DATA:
        return
    marrow = inputs.real_bisulfite("errbs-aml8")
    yield _row("4 leukaemias v 4 marrows, ERRBS", marrow, marrow.obs["group"])
    yield _row("the same, two of each in each group", marrow, [0, 0, 1, 1] * 2)

    lines = inputs.real_bisulfite("wgbs-h1-imr90-chr21")
    yield _row("H1 v IMR90, chromosome 21, 2 v 2", lines, lines.obs["group"])
    for pair in (["h1.r1", "imr90.r1"], ["h1.r1", "h1.r2"], ["imr90.r1", "imr90.r2"]):
        yield _row(" v ".join(pair), lines[pair], [0, 1])

    seeds = inputs.real_bisulfite("wgbs-arabidopsis-seed")
    name, mutant = "Arabidopsis, demethylase mutant v wild type", seeds.obs["group"]
    yield _row(name, seeds, mutant, covariates="stage")
    yield _row(
        "the same, min_difference=0.2", seeds, mutant, covariates="stage", min_difference=0.2
    )
    yield _row(
        "first v second replicates", seeds, seeds.obs["replicate"], covariates=["stage", "group"]
    )


TABLES = [real_regions]

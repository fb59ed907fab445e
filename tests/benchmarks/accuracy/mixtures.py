"""How right the mixtures' calls are on real MBD-seq."""

import numpy as np
import pandas as pd
from anndata import AnnData
from measure import DATA
from sklearn.metrics import roc_auc_score
from sweeps.mixtures import best_threshold_error, plain_threshold

from skmeth import NBMixture, PoissonMixture


def coral(name):
    """Eight libraries, and whether pooled WGBS puts each window or gene above 20%."""
    table = pd.read_table(DATA / f"mbd-coral/{name}.tsv.gz").query("bs_meth + bs_unmeth >= 200")
    reads, unbound = (table.filter(like=part).to_numpy().T for part in ("captured.", "unbound."))
    adata = AnnData(reads, layers={"unbound": unbound})
    adata.var["length"] = (table["end"] - table["start"]).to_numpy()
    if "cpg" in table:
        adata.var["cpg"] = table["cpg"].fillna(0).to_numpy() + 1
    return adata, np.broadcast_to(4 * table["bs_meth"] > table["bs_unmeth"], reads.shape)


def prostate(width):
    """Two libraries and their inputs, by window of chromosome 21, assembly gaps included."""
    reads = pd.read_table(DATA / "mbd-prostate-chr21/reads.tsv.gz")
    n_windows = reads["pos"].max() // width + 1
    counts = {
        sample: np.bincount(pos // width, minlength=n_windows)
        for sample, pos in reads.groupby("sample")["pos"]
    }
    captured, inputs = (
        np.array([counts[f"{line}_{part}"] for line in ("Norm", "PC")])
        for part in ("MBDIP", "input")
    )
    return AnnData(captured, layers={"input": inputs})


def methylated(mixture, adata):
    return mixture.fit_transform(adata).layers["p_methylated"]


def mixtures_against_wgbs():
    if not DATA:
        return
    by_control = {"control": "unbound"}
    by_size = [{"exposure": "length"}, {"exposure": "cpg"}]
    for name, choices in {
        "windows_1kb": [{}, by_control],
        "genes": [{}, *by_size, by_control, by_size[1] | by_control],
    }.items():
        adata, truth = coral(name)
        for options in choices:
            found = methylated(NBMixture(**options), adata)
            poisson = methylated(PoissonMixture(**options), adata)
            rate = adata.X / (
                adata.var[options["exposure"]].to_numpy() if "exposure" in options else 1
            )
            if "control" in options:
                rate = adata.X / (adata.layers["unbound"] + 1)
            yield {
                "sites": name,
                "options": ", ".join(f"{key}={value}" for key, value in options.items()),
                "AUC": float(np.mean([roc_auc_score(truth[0], row) for row in found])),
                "NBMixture": float(((found > 0.5) == truth).mean()),
                "PoissonMixture": float(((poisson > 0.5) == truth).mean()),
                "above the mean": float((plain_threshold(rate) == truth).mean()),
                "best threshold": 1 - best_threshold_error(rate, truth),
            }


def mixtures_on_a_chromosome():
    for width in (300, 1000, 5000) if DATA else ():
        adata = prostate(width)
        for mixture in (NBMixture(), NBMixture(control="input"), NBMixture(model="published")):
            found = methylated(mixture, adata)
            yield {
                "window": width,
                "mixture": str(mixture),
                "called": ", ".join(f"{share:.2f}" for share in (found > 0.5).mean(1)),
                "highest P without reads": float(found[adata.X == 0].max()),
            }


TABLES = [mixtures_against_wgbs, mixtures_on_a_chromosome]

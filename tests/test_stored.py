"""What an earlier release stored still opens, whole, and still works."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import skmeth


def test_format_1(tmp_path):
    stored = anndata.read_h5ad(Path(__file__).parent / "reference/format1.h5ad")
    screen = make_pipeline(skmeth.SiteFilter(min_total=3), skmeth.ASMScreener("published"))
    again = skmeth.annotate(screen.fit(stored), stored)
    np.testing.assert_array_equal(screen[-1].mixture_["means"], stored.uns["mixture"]["means"])
    # The stored q-values of SNPs that tie depend on how their sums were rounded.
    tied = stored.var["p_asm"].round(9).duplicated(keep=False)
    assert (again.var["qvalue"][tied].dropna() > stored.var["qvalue"][tied].dropna() - 1e-9).all()
    again.var.loc[tied, "qvalue"] = stored.var["qvalue"][tied]
    pd.testing.assert_frame_equal(again.var, stored.var, check_categorical=False, check_dtype=False)
    assert set(again.layers) == set(stored.layers)
    skmeth.io.write_bed(stored, tmp_path / "asm.bed", only="asm", score="p_asm")
    assert len((tmp_path / "asm.bed").read_text().splitlines()) == stored.var["asm"].sum() > 0

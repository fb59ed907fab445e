import anndata
import pandas as pd
import pytest

from skmeth import plotting


def test_mbias_runs_from_start_to_end_and_marks_what_was_left_out(ax):
    rows = [
        (name, 2, end, pos, mc + (name == "a"), 10, (end, pos) != (5, 1))
        for name in "ab"
        for end, levels in ((5, [0, 6, 7, 8]), (3, [8, 7, 6, 0]))
        for pos, mc in enumerate(levels, 1)
    ]
    table = pd.DataFrame(rows, columns=["sample", "read", "end", "pos", "mc", "total", "kept"])
    cpgs = anndata.AnnData(obs=pd.DataFrame(index=["a", "b"]), uns={"mbias": table})
    curve, marks, _ = plotting.mbias(cpgs, "b", ax=ax).lines
    assert curve.get_xydata().tolist() == [[1, 0], [2, 0.6], [3, 0.7], [4, 0.8]]
    assert marks.get_xydata().tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="'c' is not a sample"):
        plotting.mbias(cpgs, "c")
    with pytest.raises(ValueError, match="no uns"):
        plotting.mbias(anndata.AnnData())

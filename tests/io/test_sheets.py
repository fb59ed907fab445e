import anndata
import numpy as np
import pandas as pd
import pytest

from skmeth import io
from skmeth._layout.annotations import sample_column


@pytest.fixture
def read(tmp_path):
    def obs(sheet, samples="ab"):
        if isinstance(sheet, str):
            (tmp_path / "sheet.csv").write_text(sheet)
            sheet = tmp_path / "sheet.csv"
        table = pd.DataFrame({"sample": list(samples), "site": "s", "meth": 1, "total": 2})
        return io.read_bisulfite_table(table, obs=sheet)

    return obs


@pytest.mark.parametrize(
    "values",
    [("950", "1,200"), ("1.1", "1.10"), ("007", "8"), ("1E3", "2E3"), ("31", "68 y"), ("None", "-"),
     ("12345678901234567890", "1"), ("#1", "#2"), ("a;b", "c;d"), ("2024-01-02", "1-Mar")],
)  # fmt: skip
def test_no_value_is_changed(read, values):
    assert tuple(read('sample,x\na,"{}"\nb,"{}"\n'.format(*values)).obs["x"]) == values


@pytest.mark.parametrize(
    ("sheet", "numbers"),
    [
        ("sample,x\na,22.10\nb,24.35\n", [22.1, 24.35]),
        ("sample;x\na;0,5\nb;2\n", [0.5, 2]),
        ("sample,x\na,n/a\nb,1e-04\n", [np.nan, 1e-4]),
    ],
)
def test_plain_numbers_are_numbers(read, sheet, numbers):
    np.testing.assert_array_equal(read(sheet).obs["x"].to_numpy(), numbers)


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_row_for_each_lane(read, as_frame):
    sheet = pd.DataFrame(
        {
            "sample": list("aab"),
            "fastq_1": ["1.fq", "2.fq", "3.fq"],
            "fastq_2": None,
            "age": [30, None, 40],
        }
    )
    obs = read(sheet if as_frame else sheet.to_csv(index=False)).obs
    assert (obs["fastq_1"].tolist(), obs["age"].tolist()) == (["1.fq;2.fq", "3.fq"], [30, 40])
    with pytest.raises(ValueError, match="sample 'a', and they disagree on 'group'"):
        read(sheet.assign(group=list("xyy")))


@pytest.mark.parametrize(
    "suffix",
    [
        "_trimmed_bismark_bt2.deduplicated.bismark.cov",
        "_1_val_1_bismark_hisat2_pe.bismark.cov",
        "_R1_val_1_bismark_bt2_pe.bismark.cov",
        ".markdup.sorted_CpG.bedGraph",
    ],
)
def test_names_from_pipelines(save, suffix):
    path = save(f"liver_1{suffix}", "chr1 3 3 50 1 1")
    for name in ("liver_1", "liver_1_trimmed", f"results/{path.name}"):
        obs = io.read_bisulfite(
            path, obs=pd.DataFrame({"sample": ["liver_2", name], "n": [2, 1]})
        ).obs
        assert obs["n"].to_dict() == {"liver_1": 1}


def test_two_columns_that_could_name_the_samples(read):
    with pytest.raises(ValueError, match="both 'batch' and 'mouse'"):
        read("batch,mouse\n1,2\n2,1\n", samples="12")


def test_a_column_named_with_a_slash(read, tmp_path):
    read("sample,mg/kg\na,1\nb,2\n").write_h5ad(tmp_path / "a.h5ad")
    assert sample_column(anndata.read_h5ad(tmp_path / "a.h5ad"), "mg/kg", "y").tolist() == [1, 2]


def test_an_index_of_numbers_names_samples_unless_it_counts_rows(read):
    sheet = pd.DataFrame({"group": ["y", "x"]}, index=[2, 1])
    assert read(sheet, samples="12").obs["group"].tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="no row for sample"):
        read(sheet.reset_index(drop=True), samples="01")

import numpy as np
import pandas as pd
import pybigtools
import pytest

from skmeth import io

SIZES = {"chr2": 1000, "chr10": 120, "chrX": 50}


@pytest.fixture
def windows():
    places = {"chrom": ["2", "10", "2", "2"], "start": [500, 100, 0, 200]}
    return pd.DataFrame(places).assign(
        end=lambda t: t["start"] + 100, value=[0.5, -0.25, 1, np.nan]
    )


def records(path):
    with pybigtools.open(str(path)) as file:
        return {name: (size, list(file.records(name))) for name, size in file.chroms().items()}


@pytest.mark.parametrize(
    "text",
    [None, "chr2\t1000\nchr10\t120\nchrX\t50\n", "chr2 1000 6 60 61\r\n\r\nchr10 120 9 60 61\r\n"],
)
def test_values_come_back_on_the_genomes_own_contigs(windows, tmp_path, text):
    if text:
        (tmp_path / "sizes").write_text(text)
    io.write_bigwig(windows, tmp_path / "a.bw", tmp_path / "sizes" if text else SIZES, var="value")
    found = records(tmp_path / "a.bw")
    assert found["chr2"] == (1000, [(0, 100, 1), (500, 600, 0.5)])
    assert found["chr10"] == (120, [(100, 120, -0.25)])


def test_a_samples_levels_are_at_their_bases(counts, tmp_path):
    levels = counts([[0.5, 0.5], [0.25, 0.75]], var={"chrom": ["chrX"] * 2, "pos": [50, 1]})
    io.write_bigwig(levels, tmp_path / "a.bigWig", pd.Series(SIZES), sample="sample1")
    assert records(tmp_path / "a.bigWig")["chrX"] == (50, [(0, 1, 0.75), (49, 50, 0.25)])
    assert [path.name for path in tmp_path.iterdir()] == ["a.bigWig"]


@pytest.mark.parametrize(
    ("change", "sizes", "message"),
    [
        ({}, {"chr2": 1000}, "no contig '10'"),
        ({}, {"chr2": 500, "chr10": 120}, "2:501 lies beyond"),
        ({}, {"chr2": 2**32, "chr10": 120}, "at most"),
        ({}, {"chr2": "long", "chr10": 120}, "long"),
        ({"value": np.nan}, SIZES, "no values"),
        ({"end": 900}, SIZES, "overlap"),
    ],
)
def test_a_refusal_leaves_the_old_file(windows, tmp_path, change, sizes, message):
    (tmp_path / "a.bw").write_text("old")
    with pytest.raises(ValueError, match=message):
        io.write_bigwig(windows.assign(**change), tmp_path / "a.bw", sizes, var="value")
    assert (tmp_path / "a.bw").read_text() == "old"
    with pytest.raises(ValueError, match=r"End it in \.bw"):
        io.write_bigwig(windows, tmp_path / "a.bed", SIZES, var="value")

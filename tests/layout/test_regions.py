import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import skmeth
from skmeth import RRBSQuantifier, TPEQuantifier

places = st.tuples(st.sampled_from(["1", "2"]), st.integers(1, 30))


@given(
    st.lists(places, min_size=1, unique=True),
    st.lists(st.tuples(places, st.integers(0, 12)), min_size=1, unique=True),
)
def test_intervals_are_zero_based_and_may_overlap(counts, sites, spans):
    chrom, pos = map(np.array, zip(*sites, strict=True))
    cpgs = counts([pos + 1], var={"chrom": np.char.add("chr", chrom), "pos": pos}, mc=[pos // 2])
    intervals = pd.DataFrame(
        [(c, p - 1, p - 1 + n) for (c, p), n in spans], columns=["chrom", "start", "end"]
    )
    inside = {
        f"{c}:{a}-{b}": (chrom == c) & (a < pos) & (pos <= b) for c, a, b in intervals.to_numpy()
    }
    expected = {
        name: (pos // 2)[m].sum() / (pos + 1)[m].sum() for name, m in inside.items() if m.any()
    }
    assume(expected)
    found = RRBSQuantifier("published", intervals).fit_transform(cpgs).iloc[0]
    assert list(found.items()) == list(expected.items())


def test_tags_are_grouped_by_gaps_in_input_order(counts):
    var = {"chrom": ["b", "a", "a", "b", "a"], "pos": [100, 251, 100, 50, 175], "mspi": 10}
    tags = counts([[1, 2, 3, 4, 5]], var=var)
    result = skmeth.annotate(TPEQuantifier(size_factor=1).fit(tags), tags)
    assert list(result.var_names) == ["b:49-100", "a:250-251", "a:99-175"]
    assert result.var[["start", "end", "n_sites"]].to_numpy().tolist() == [
        [49, 100, 2],
        [250, 251, 1],
        [99, 175, 2],
    ]
    np.testing.assert_allclose(result.X, [[0.75, 0.8, 0.6]])


@pytest.mark.parametrize(
    ("intervals", "message"),
    [
        ({"chrom": ["chr9"], "start": [0], "end": [9]}, "No interval is on a contig"),
        ({"chrom": ["chr1"], "start": [50], "end": [90]}, "No interval holds a site"),
        ({"chrom": [], "start": [], "end": []}, "nothing was called"),
        ({"chrom": ["chr1"], "start": [9], "end": [0]}, "start <= end"),
        ({"chrom": ["chr1"], "start": [0]}, r"lacks \['end'\]"),
    ],
)
def test_bad_intervals(counts, intervals, message):
    cpgs = counts([[4]], var={"chrom": "chr1", "pos": 5}, mc=[[1]])
    with pytest.raises(ValueError, match=message):
        RRBSQuantifier(regions=pd.DataFrame(intervals)).fit(cpgs)


@pytest.fixture
def cpgs(counts):
    var = {"chrom": ["chr2", "chr1", "chr1", "chr1"], "pos": [5, 100, 101, 1]}
    return counts([[10, 10, 10, 10]], var=var, mc=[[1, 2, 3, 4]])


def described(cpgs, regions):
    levels = skmeth.annotate(RRBSQuantifier("published", regions).fit(cpgs), cpgs)
    return levels.var.assign(level=levels.X[0])


def test_windows_tile_each_contig(cpgs):
    found = described(cpgs, 100)
    assert list(found.index) == ["chr2:0-100", "chr1:0-100", "chr1:100-200"]
    assert found[["start", "end", "n_sites"]].to_numpy().tolist()[1] == [0, 100, 2]
    np.testing.assert_allclose(found["level"], [0.1, 0.3, 0.3])


@pytest.mark.parametrize("regions", [0, True, 2.5, "absent.bed", ["chr1"]])
def test_what_is_no_region(cpgs, regions):
    with pytest.raises(ValueError, match="regions="):
        described(cpgs, regions)


@pytest.mark.parametrize("as_path", [str, lambda path: path])
def test_bed_with_repeated_names_and_rows(cpgs, tmp_path, as_path):
    rows = ["1 0 100 a", "1 0 100 a", "1 0 100 b", "2 0 9 a"]
    path = tmp_path / "genes.bed"
    path.write_text("# genes\ntrack name=genes\n" + "\n".join(rows).replace(" ", "\t"))
    found = described(cpgs, as_path(path))
    assert found["name"].to_dict() == {"1:0-100": "a,b", "2:0-9": "a"}
    np.testing.assert_allclose(found["level"], [0.3, 0.1])


def test_single_sites_have_intervals(cpgs):
    assert described(cpgs, "site")[["start", "end"]].to_numpy().tolist()[0] == [4, 5]


@pytest.mark.parametrize(
    "text",
    [
        "1\t0\t100\tCpG: 28\t0\t+\ntrack name=more\n#\ta\tb\tc\td\te\n",
        "browser position 1:1-9\n# my own regions\n1 0 100\n",
        "#bin\tchrom\tchromStart\tchromEnd\tname\n585\tchr1\t0\t100\tCpG: 28\n",
        '"","seqnames","start","end","width","strand"\n"1","chr1",1,100,100,"*"\n',
    ],
)
def test_intervals_as_they_are_published(cpgs, tmp_path, text):
    (tmp_path / "regions.txt").write_text(text)
    found = described(cpgs, tmp_path / "regions.txt")
    assert found[["start", "end", "n_sites"]].to_numpy().tolist() == [[0, 100, 2]]


def test_a_gtf_is_not_taken_for_bed(cpgs, tmp_path):
    (tmp_path / "genes.gtf").write_text("1\thavana\tgene\t1\t100\t.\t+\t.\tgene_id\n")
    with pytest.raises(ValueError, match="GTF or GFF"):
        described(cpgs, tmp_path / "genes.gtf")

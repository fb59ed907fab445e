import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import skmeth
from skmeth import datasets, plotting


@pytest.fixture
def cpgs(counts):
    """Eight samples, with sites out of order and one on another contig."""
    var = {"chrom": ["chr1"] * 4 + ["chr2"], "pos": [1300, 1100, 1200, 9000, 1200]}
    mc = np.add.outer(np.arange(8), [2, 0, 1, 0, 0])
    return counts(np.full((8, 5), 10), var=var, obs={"group": list("abababab")}, mc=mc)


def test_a_region_shows_every_sample_in_its_groups_colour(cpgs, ax):
    row = pd.Series({"chrom": "1", "start": 1099, "end": 1200, "difference": 0.25, "qvalue": 0.054})
    assert plotting.region(cpgs, row, "group", ax=ax) is ax
    assert len(ax.collections) == 8
    np.testing.assert_allclose(
        ax.collections[3].get_offsets(), [[1100, 0.3], [1200, 0.4], [1300, 0.5]]
    )
    np.testing.assert_allclose(ax.lines[3].get_ydata(), [0.35, 0.4, 0.45])
    colours = [tuple(line.get_color()) for line in ax.lines]
    assert colours == [colours[0], colours[1]] * 5 != [colours[0]] * 10
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    assert ax.get_title("right") == "difference +0.25, q = 0.054"
    np.testing.assert_allclose(ax.figure.axes[1].lines[0].get_ydata(), 10)


def test_genes_take_rows_and_other_calls_are_shaded(cpgs, ax):
    genes = pd.DataFrame(
        {"chrom": ["chr1", "chr1", "chr2"], "start": [1000, 1150, 1000], "end": [1400, 1250, 1400]}
    ).assign(
        name=["$A$", "B", "C"], strand="+", blockStarts=["0,300,", None, None], blockSizes="50,100,"
    )
    others = pd.DataFrame({"chrom": ["chr1", "chr1", "chr2"], "start": 1290, "end": 1300})
    others["differs"] = [True, False, True]
    plotting.region(cpgs, "chr1:1,099-1,200", np.arange(8) / 2, calls=others, genes=genes, ax=ax)
    track = ax.figure.axes[2]
    assert [(text.get_text(), text.get_position()[1]) for text in track.texts] == [
        ("$A$", 0.2),
        ("B", -0.8),
    ]
    exons = [path.get_extents().intervalx for path in track.collections[1].get_paths()]
    np.testing.assert_allclose(exons, [[1000, 1050], [1300, 1400]])
    assert len(ax.patches) == 2
    with pytest.raises(ValueError, match="genes has nothing on chr1"):
        plotting.region(cpgs, "chr1:1099-1200", genes=genes.assign(chrom="NC_000001.11"))


@pytest.mark.parametrize(("flank", "limits"), [(None, (1078, 1322)), (500, (599, 1701))])
def test_the_view_ends_with_the_sites_unless_a_flank_is_given(cpgs, ax, flank, limits):
    assert plotting.region(cpgs, "chr1:1099-1200", flank=flank, ax=ax).get_xlim() == limits


def test_a_bed12_file_gives_exons_and_arrows(cpgs, ax, tmp_path):
    path = tmp_path / "genes.bed"
    path.write_text("chr1\t1000\t1400\tA\t0\t-\t1000\t1400\t0\t2\t50,100,\t0,300,\n")
    track = plotting.region(cpgs, "chr1:1099-1200", genes=path, ax=ax).figure.axes[2]
    exons = [each.get_extents().intervalx for each in track.collections[1].get_paths()]
    np.testing.assert_allclose(exons, [[1000, 1050], [1300, 1400]])
    assert track.lines[0].get_marker() == "3"


def test_tags_are_drawn_from_a_quantifiers_levels(ax):
    tags, _ = datasets.simulate_regions(300, assay="shared")
    with pytest.raises(ValueError, match="levels="):
        plotting.region(tags, "chr1:0-3000")
    levels = skmeth.TPEQuantifier(regions="site", size_factor="total").fit_transform(tags)
    plotting.region(tags, "chr1:0-3000", levels=levels, ax=ax)
    drawn = ax.collections[2].get_offsets()[:, 1]
    np.testing.assert_allclose(drawn, levels.iloc[2, : len(drawn)])


@pytest.mark.parametrize(
    ("locus", "message"),
    [
        ("chr1", "one row of results_"),
        ("chr1:9-2", "before its end"),
        ("chr7:1100-1200", "No site"),
    ],
)
def test_a_wrong_locus_leaves_no_figure(cpgs, locus, message):
    before = plt.get_fignums()
    with pytest.raises(ValueError, match=message):
        plotting.region(cpgs, locus)
    assert plt.get_fignums() == before


def test_a_heatmap_sorts_samples_by_group_and_regions_by_pattern(ax):
    levels = pd.DataFrame(
        {"up": [0.9, 0.1, 0.8], "down": [0.1, 0.9, np.nan], "low": [0.3, 0, 0.2]}, list("xyz")
    )
    plotting.region_heatmap(levels, {"z": "b", "y": "a", "x": "b"}, ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == list("yxz")
    expected = levels.loc[list("yxz"), ["down", "low", "up"]].T
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), expected)
    with pytest.raises(ValueError, match="from 0 to 1"):
        plotting.region_heatmap(100 * levels)


def test_a_volcano_of_regions_has_their_scores(ax):
    table = pd.DataFrame({"difference": [0.1, -0.4], "score": [2.0, 9], "differs": [False, True]})
    assert list(plotting.volcano(table, ax=ax).lines[1].get_ydata()) == [9]


def test_along_a_locus_no_sample_is_left_out(cpgs, ax):
    levels = skmeth.annotate(skmeth.RRBSQuantifier("published").fit(cpgs), cpgs)
    lines = plotting.along_locus(levels, "chr1", 0, 2000, ax=ax).lines
    assert len({tuple(line.get_color()) for line in lines}) == 8

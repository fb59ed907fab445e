import pandas as pd
import pytest

from skmeth import SiteFilter


@pytest.mark.parametrize(
    ("parameters", "kept"),
    [
        ({}, [1, 2, 3]),
        ({"min_total": 5}, [2, 3]),
        ({"min_count": 3, "min_samples": 2}, [3]),
        ({"exclude": "bad"}, [1, 3]),
        ({"exclude": ["site1"]}, [2, 3]),
        ({"exclude": pd.DataFrame({"chrom": ["1"], "start": [20], "end": [30]})}, [1, 3]),
    ],
)
def test_limits_and_exclusions(counts, parameters, kept):
    snps = counts(
        [[0, 1, 9, 3], [50, 0, 0, 3]],
        var={"chrom": "chr1", "pos": [10, 20, 30, 31], "bad": [False, False, True, False]},
        genotype=[[0, 1, 1, 1], [-1, 1, 1, 1]],
    )
    assert SiteFilter(**parameters).fit(snps).get_support(indices=True).tolist() == kept


def test_tags_are_judged_by_their_control(counts):
    tags = counts([[0, 50], [0, 50]], var={"mspi": [4, 3]})
    assert list(SiteFilter(min_count=4, min_samples=2).fit_transform(tags).var_names) == ["site0"]
    with pytest.raises(ValueError, match="No sites are left"):
        SiteFilter(min_count=5).fit(tags)


def test_a_bed_file_excludes_its_sites(counts, tmp_path):
    (tmp_path / "repeats.bed").write_text("track name=repeats\n1\t9\t20\n")
    sites = counts([[1, 1, 1, 1]], var={"chrom": "chr1", "pos": [9, 10, 20, 21]})
    for path in (tmp_path / "repeats.bed", str(tmp_path / "repeats.bed")):
        assert SiteFilter(exclude=path).fit(sites).support_.tolist() == [True, False, False, True]

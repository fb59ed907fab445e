"""Published files, against each format's definition applied line by line."""

import gzip
import re

import pandas as pd
import pytest

import skmeth
from skmeth import io


def two_counts(chrom, pos, methylated, unmethylated):
    return [(chrom, int(pos), int(methylated), int(methylated) + int(unmethylated))]


def of_total(chrom, pos, methylated, total):
    return [(chrom, int(pos), int(methylated), int(total))]


def of_level(chrom, pos, level, total):
    return [(chrom, int(pos), round(level * int(total)), int(total))]


def nanopolish(f):
    starts = [hit.start() - 5 for hit in re.finditer("CG", f[7])]
    assert starts[-1] == int(f[2]) - int(f[1])
    n = int(f[3])
    return [(f[0], int(f[1]) + 1 + s, int(f[5]) // n, int(f[4]) // n) for s in starts]


RULES = {  # the format, whether there is a header, and a row's calls in any context
    "formats/bismark/*.cov*": ("bismark", 0, lambda f: two_counts(f[0], f[1], f[4], f[5])),
    "formats/methylkit/*.bed": ("bismark", 0, lambda f: two_counts(f[0], f[1], f[4], f[5])),
    "formats/*/*cytosineReport*": ("cytosine_report", 0, lambda f: two_counts(f[0], f[1], f[3], f[4])),
    "formats/*/*_bismark.txt": ("cytosine_report", 0, lambda f: two_counts(f[0], f[1], f[3], f[4])),
    "formats/*/*myCpG.txt": ("methylkit", 1, lambda f: of_level(f[1], f[2], float(f[5]) / 100, f[4])),
    "formats/encode*/*": ("bedmethyl", 1, lambda f: of_level(f[0], f[2], float(f[10]) / 100, f[9])),
    "formats/modkit/*": ("modkit", 0, lambda f: of_total(f[0], f[2], f[11], f[9]) * (f[3] != "h")),
    "formats/allc/*": ("allc", 0, lambda f: of_total(f[0], f[1], f[4], f[5])),
    "formats/*/*methylpy.txt": ("allc", 1, lambda f: of_total(f[0], f[1], f[4], f[5])),
    "formats/*/*BSMAP.txt": ("bsmap", 1, lambda f: of_total(f[0], f[1], f[6], f[7])),
    "formats/*/*bsseeker*": ("cgmap", 0, lambda f: of_total(f[0], f[2], f[6], f[7])),
    "formats/biscuit/*": ("biscuit", 0, lambda f: of_level(f[0], f[2], float(f[3]), f[4])),
    "formats/dss/*": ("dss", 1, lambda f: of_total(f[0], f[1], f[3], f[2])),
    "more-formats/methylkit/*": ("methylkit", 0, lambda f: of_total(f[0], f[1], f[5], f[4])),
    "more-formats/modbam2bed/*": ("modbam2bed", 0, lambda f: two_counts(f[0], int(f[1]) + 1, f[12], f[11])),
    "more-formats/nanopolish/*": ("nanopolish", 1, nanopolish),
}  # fmt: skip


def fields(path):
    content = path.read_bytes()
    text = gzip.decompress(content) if path.name.endswith("gz") else content
    return [line.split() for line in text.decode().splitlines() if line.strip()]


def test_every_file_has_a_rule(data):
    files = {path for path in data.glob("*formats/*/*") if ".fa" not in path.suffixes}
    assert files == {path for pattern in RULES for path in data.glob(pattern)}


@pytest.mark.parametrize("pattern", RULES)
def test_calls(data, pattern):
    name, header, rule = RULES[pattern]
    for path in data.glob(pattern):
        expected = {}
        for row in fields(path)[header:]:
            for chrom, pos, mc, total in rule(row):
                before = expected.get(f"{chrom}:{pos}", (0, 0))
                if total:
                    expected[f"{chrom}:{pos}"] = (before[0] + mc, before[1] + total)
        if not expected:
            with pytest.raises(ValueError, match="holds no reads"):
                io.read_bisulfite(path, context=None)
            continue
        cpgs = io.read_bisulfite(path, context=None)
        counts = zip(cpgs.layers["mc"][0].tolist(), cpgs.X[0].tolist(), strict=True)
        assert dict(zip(cpgs.var_names, counts, strict=True)) == expected
        assert cpgs.obs["format"].item() == name
        if "methylpy" not in path.name:  # which has no CpG
            assert 0 < io.read_bisulfite(path).n_vars <= cpgs.n_vars


@pytest.mark.parametrize(
    "pattern",
    ["formats/allc/*", "formats/dss/*", "formats/*/*myCpG.txt", "errbs-aml-bismark/*.cov.gz"],
)
def test_files_of_one_study_agree(data, pattern):
    paths = sorted(data.glob(pattern))
    assert io.read_bisulfite(paths).n_obs == len(paths)


@pytest.mark.parametrize(
    ("calls", "fasta"),
    [
        ("formats/methimpute/arabidopsis_bsseeker.txt.gz", "arabidopsis_sequence.fa.gz"),
        ("reads/three-aligners/dragen-pe.CX_report.txt.gz", "reference.fasta"),
    ],
)
def test_the_reference_gives_the_strands_and_contexts_that_files_state(
    data, tmp_path, calls, fasta
):
    fasta = (data / calls).with_name(fasta)
    stated = io.read_bisulfite(data / calls, context=None, fasta=fasta)
    bare = stated.var[["chrom", "pos"]].assign(N=stated.X[0], X=stated.layers["mc"][0])
    bare.to_csv(tmp_path / "bare.txt", sep="\t", index=False)
    found = io.read_bisulfite(tmp_path / "bare.txt", context=None, fasta=fasta)
    pd.testing.assert_frame_equal(found.var[:-5], stated.var[:-5])  # one runs off its reference
    with pytest.raises(ValueError, match="too many sites for CpGs"):
        io.read_bisulfite(tmp_path / "bare.txt")


@pytest.mark.parametrize("name", ["cpgi.hg18.bed.txt", "refseq.hg18.bed.txt"])
def test_published_regions(data, name):
    cpgs = io.read_bisulfite(data / "formats/methylkit/test1.myCpG.txt")
    pos, expected = cpgs.var["pos"].to_numpy(), {}
    for chrom, start, end, *_ in fields(data / "regions" / name):
        inside = (int(start) < pos) & (pos <= int(end))
        if chrom == "chr21" and inside.any():
            level = cpgs.layers["mc"][0, inside].sum() / cpgs.X[0, inside].sum()
            expected[f"{chrom}:{start}-{end}"] = level
    found = skmeth.RRBSQuantifier("published", data / "regions" / name).fit_transform(cpgs)
    assert expected
    assert found.iloc[0].to_dict() == pytest.approx(expected)

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from skmeth import io


def reverse_complement(bases):
    return bases.translate(str.maketrans("ACGT", "TGCA"))[::-1]


@pytest.mark.parametrize(
    ("motif", "paired"), [("C^CGG", False), ("C^CGG", True), ("CATG^", False), ("G^CWGC", True)]
)
def test_a_digest_aligned_for_real(genome, align, tmp_path, motif, paired):
    (sequence, fasta), rng = genome, np.random.default_rng(0)
    letters = motif.replace("^", "")
    inset = min(motif.index("^"), len(letters) - motif.index("^"))
    sites = [hit.start() for hit in re.finditer(letters.replace("W", "[AT]"), sequence)]
    expected, files = {}, {}
    for enzyme, chance in (("MspI", 1), ("HpaII", 0.6)):
        tags, mates = Counter(), ([], [])
        for _ in range(10):
            for left, right in pairwise(s for s in sites if rng.random() < chance):
                fragment = sequence[left + inset : right + len(letters) - inset]
                if 60 <= len(fragment) <= 450:
                    ends = [
                        (fragment[:40], left, "+"),
                        (reverse_complement(fragment)[:40], right, "-"),
                    ]
                    ends = ends[:: rng.choice([1, -1])][: 1 + paired]
                    for reads, (bases, site, strand) in zip(mates, ends, strict=False):
                        reads.append(f">{len(reads)}\n{bases}\n")
                        tags[site + inset + 1, strand] += 1
        expected[enzyme] = pd.Series(tags).groupby(level=0).max()
        for i, reads in enumerate(mates):
            (tmp_path / f"{i}.fa").write_text("".join(reads))
        reads = (
            ("-1", tmp_path / "0.fa", "-2", tmp_path / "1.fa")
            if paired
            else ("-U", tmp_path / "0.fa")
        )
        files[enzyme] = align(fasta, f"liver_{enzyme}.sam", "-f", *reads)
    found = io.count_tags(files["HpaII"], files["MspI"], fasta, motif=motif, n_jobs=1)
    expected = pd.DataFrame(expected).fillna(0)
    assert len(expected) > 10
    np.testing.assert_array_equal(
        [found.var["pos"], found.var["mspi"], found.X[0]], [expected.index, *expected.T.to_numpy()]
    )


def test_controls_are_matched_and_reads_accounted_for(write_bam, tmp_path):
    (tmp_path / "g.fa").write_text(">1\nAAAACCGGAAAA\n")

    def library(name, n):
        reads = [(f"f{i}", 1024, 6, 60, "3M", "CGG", "III") for i in range(n)]
        reads += [("clipped", 0, 7, 60, "1S2M", "NGG", "III"), ("r", 16, 5, 60, "3M", "CCG", "III")]
        return write_bam(f"{name}.bam", [*reads, ("off", 0, 1, 60, "3M", "AAA", "III")])

    hpaii, mspi = (
        [library("a_HpaII", 1), library("b_HpaII", 2)],
        [library("MspI.b", 6), library("MspI.a", 5)],
    )
    tags = io.count_tags(hpaii, mspi, tmp_path / "g.fa", n_jobs=1)
    assert (tags.X.tolist(), tags.layers["mspi"].tolist()) == ([[2], [3]], [[6], [7]])
    assert tags.obs.filter(regex="^left_out").sum(axis=1).tolist() == [2, 2]
    with pytest.raises(ValueError, match="matches no single control"):
        io.count_tags({"c": hpaii[0]}, mspi, tmp_path / "g.fa")
    with pytest.raises(ValueError, match="Give a palindrome"):
        io.count_tags(hpaii, None, tmp_path / "g.fa", motif="CCGG")


def test_real_tags_equal_those_of_msgbsr(data, tmp_path):
    """The data come without their genome, so one is made that has CCGG at each listed site."""
    theirs = pd.read_csv(data / "msgbs-rat/counts.tsv.gz", sep="\t")
    theirs["pos"] -= theirs["strand"] == "-"
    sequence = bytearray(b"N" * (theirs["pos"].max() + 9))
    for pos in theirs["pos"]:
        sequence[pos - 2 : pos + 2] = b"CCGG"
    (tmp_path / "rat.fa").write_bytes(b">chr20\n" + sequence + b"\n")
    tags = io.count_tags(
        sorted(data.glob("msgbs-rat/*.bam")), None, tmp_path / "rat.fa", min_mapq=0
    )
    expected = theirs.groupby("pos")[list(tags.obs_names)].max().loc[tags.var["pos"]]
    assert tags.n_vars > 2000
    np.testing.assert_array_equal(tags.X, expected.T)

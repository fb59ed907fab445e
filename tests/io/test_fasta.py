import gzip
import textwrap

import numpy as np
import pandas as pd
import pysam
import pytest

from skmeth import io
from skmeth._genome.coordinates import Coordinates
from skmeth.io._fasta import read, text
from skmeth.io._variants import mapping_bias

RNG = np.random.default_rng(0)
SIZES = {"chr2": 150_000, "short": 1, "chr1": 120, "last": 61}
CONTIGS = {name: "".join(RNG.choice(list("ACGTacgtN"), size)) for name, size in SIZES.items()}


def wrapped(width, contigs=CONTIGS):
    lines = []
    for name, bases in contigs.items():
        lines += [f">{name} a>b", *(bases[i : i + width] for i in range(0, len(bases), width))]
    return "\n".join(lines) + "\n"


PLAIN = wrapped(60)
FORMS = {
    "plain": PLAIN,
    "unwrapped": wrapped(10**6).rstrip(),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "blank lines": "\n" + PLAIN.replace("\n>", "\n\n>empty\n>") + "\n\n",
    "ragged": PLAIN.replace("ACG", "A\nCG"),
    "spaces": PLAIN.replace("\n", " \n"),
    # One line is a base longer and the next shorter, so the file has the size of an even one.
    "shifted": PLAIN[:131] + PLAIN[132] + "\n" + PLAIN[133:],
}


def check_bases(path, contigs=CONTIGS):
    """Around places in any order, at the ends of contigs, past them, and on one that it lacks."""
    places = [(name, pos) for name in contigs for pos in (1, 60, 61, len(contigs[name]), 65_000)]
    places += [("chr2", pos) for pos in RNG.integers(1, 150_000, 300)] + [("absent", 5)]
    chrom, pos = zip(*places, strict=True)
    reference = read.open_reference(path)
    found = reference.around(Coordinates.of(pd.Series(chrom), np.array(pos)), 3)
    expected = [f"NNN{contigs.get(name, '')}"[at - 1 : at + 6].ljust(7, "N") for name, at in places]
    assert [row.tobytes().decode() for row in found] == [each.upper() for each in expected]
    return reference


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_any_fasta_is_read_without_an_index_and_none_is_left(tmp_path, form, pack):
    (tmp_path / "a.fa").write_bytes(pack(FORMS[form].encode()))
    check_bases(tmp_path / "a.fa")
    assert [path.name for path in tmp_path.iterdir()] == ["a.fa"]


def save(path, content):
    """As BGZF, if the name says so."""
    with pysam.BGZFile(str(path), "wb") if path.suffix == ".gz" else path.open("wb") as file:
        file.write(content.encode())
    return path


@pytest.mark.parametrize("name", ["a.fa", "a.fa.gz"])
def test_an_index_spares_reading_the_whole(tmp_path, monkeypatch, name):
    pysam.faidx(str(save(tmp_path / name, PLAIN)))
    monkeypatch.setattr(text, "_WINDOW_BYTES", 50_000)
    for module, function in ((read, "make_index"), (read, "unpack"), (text, "unpack")):
        monkeypatch.delattr(module, function)
    check_bases(tmp_path / name)


def test_blocks_that_are_read_over_and_over_are_unpacked(tmp_path, monkeypatch):
    pysam.faidx(str(save(tmp_path / "a.fa.gz", PLAIN)))
    reference = read.open_reference(tmp_path / "a.fa.gz")
    for turn in range(6):
        if turn == 4:
            monkeypatch.delattr(text, "inflate")
        letters = reference.read(np.array([0]), np.array([0]), np.array([150_000]))
        assert letters.tobytes().decode() == CONTIGS["chr2"].upper()


@pytest.mark.parametrize("name", ["a.fa", "a.fa.gz"])
@pytest.mark.parametrize(
    ("contigs", "width"),
    [
        (CONTIGS | {"lambda": "ACGT"}, 60),
        (CONTIGS | {"last": CONTIGS["last"][:30]}, 60),
        (CONTIGS | {"last": CONTIGS["last"] + "A"}, 60),
        ({name.replace("1", "3"): bases for name, bases in CONTIGS.items()}, 60),
        (CONTIGS, 61),
    ],
    ids=["appended", "cut", "longer", "renamed", "rewrapped"],
)
def test_a_stale_index_is_not_trusted(tmp_path, name, contigs, width):
    pysam.faidx(str(save(tmp_path / name, PLAIN)))
    reference = check_bases(save(tmp_path / name, wrapped(width, contigs)), contigs)
    assert reference.contigs.tolist() == list(contigs)


@pytest.mark.parametrize(
    "content",
    [b"", b"ACGT\n", b"@read\nACGT\n+\nIIII\n", gzip.compress(PLAIN.encode())[:-500]],
    ids=["empty", "no name", "FASTQ", "truncated"],
)
def test_what_is_no_whole_fasta_is_named(tmp_path, content):
    (tmp_path / "a.fa").write_bytes(content)
    with pytest.raises(ValueError, match=r"a\.fa cannot be read as FASTA"):
        read.open_reference(tmp_path / "a.fa")


def test_a_masked_reference_is_written_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping_bias, "_BASES_AT_ONCE", 120)
    fasta = save(tmp_path / "a.fa", wrapped(7, {"chr2": "a" * 250, "chr1": "A" * 60}))
    snps = pd.DataFrame({"chrom": [1, 2, 2, 2], "pos": [60, 121, 120, 1], "ref": "A", "alt": "C"})
    io.write_masked_reference(fasta, snps.assign(anna=1), tmp_path / "masked.fa")
    chr2 = textwrap.fill("G" + "A" * 118 + "GG" + "A" * 129, 60)
    assert (tmp_path / "masked.fa").read_text() == f">chr2\n{chr2}\n>chr1\n{'A' * 59}G\n"

import gzip
import re
import textwrap

import numpy as np
import pandas as pd
import pysam
import pytest

from skmeth import io
from skmeth._genome.coordinates import Coordinates
from skmeth._genome.cytosines import CG
from skmeth._genome.spans import Spans
from skmeth.io._alignments.headers import read_headers
from skmeth.io._alignments.methylation import genome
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


@pytest.mark.parametrize(("base", "contexts"), [("C", [CG]), ("C", None), ("A", None)])
@pytest.mark.parametrize("regions", [None, [(0, 90), (91, 95), (200, 201), (250, 500)]])
def test_a_scan_in_pieces_finds_each_base_once(tmp_path, monkeypatch, base, contexts, regions):
    """The FASTA has its contigs in another order than the reads, lacks one, and has another."""
    rng = np.random.default_rng(1)
    contigs = {name: "".join(rng.choice(["CG", "C", "G", "T", "A"], 150)) for name in "bxa"}
    sizes = {"a": len(contigs["a"]), "absent": 9, "b": len(contigs["b"]) + 5}
    header = "".join(f"@SQ\tSN:{name}\tLN:{size}\n" for name, size in sizes.items())
    fasta = str(save(tmp_path / "a.fa", wrapped(60, contigs)))
    monkeypatch.setattr(genome, "SCAN_BASES", 23)
    scanned = genome.Genome(fasta, read_headers(save(tmp_path / "a.sam", header), None), n_jobs=2)
    found = scanned.targets(base, contexts, regions and Spans(*np.transpose(regions)))

    line = [" "] * scanned.axis.size
    for name, origin in zip("ab", scanned.axis.origins[[0, 2]], strict=True):
        line[origin : origin + len(contigs[name])] = contigs[name]
    line = "".join(line)
    pattern = "[AT]" if base == "A" else "CG" if contexts else "CG|C|G"
    expected = [
        at
        for hit in re.finditer(pattern, line)
        if any(start < hit.end() and hit.start() < end for start, end in regions or [(0, 999)])
        for at in range(*hit.span())
    ]
    assert found.places.at.tolist() == expected
    cut = [at + 1 for at in range(len(line)) if line[at : at + 4] in ("CCGG", "TCGA")]
    in_cut_site = [at for at in expected if base == "C" and (at in cut or at - 1 in cut)]
    assert found.places.at[found.in_cut_site].tolist() == in_cut_site


def test_a_region_is_counted_from_little_of_the_fasta(tmp_path, monkeypatch):
    fasta = save(tmp_path / "a.fa", wrapped(60, {"chr1": "ACGT" * 50_000}))
    lines = ["@SQ SN:chr1 LN:200000", "r 0 chr1 1001 60 4M * 0 0 ACGT IIII XG:Z:CT"]
    sam = save(tmp_path / "a.sam", "\n".join(lines).replace(" ", "\t"))
    n_bytes = []

    def counting(source, first, last):
        n_bytes.append((last - first).sum())
        return text.read_ranges(source, first, last)

    monkeypatch.setattr(read, "read_ranges", counting)
    region = pd.DataFrame({"chrom": ["chr1"], "start": 900, "end": 1100})
    assert io.count_methylation(sam, fasta, regions=region).var_names.tolist() == ["chr1:1002"]
    assert 200 < sum(n_bytes) < 400

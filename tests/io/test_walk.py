"""The walker, against pysam, on sound files and on damaged ones."""

import gzip
from contextlib import suppress
from itertools import pairwise

import messy_reads
import numpy as np
import pandas as pd
import pysam
import pytest

from skmeth import io
from skmeth._genome.intervals import Intervals
from skmeth.io import _bgzf
from skmeth.io._alignments import sampling, streams, walk
from skmeth.io._alignments.axis import Axis
from skmeth.io._alignments.fragments import Filters
from skmeth.io._alignments.headers import read_headers
from skmeth.io._alignments.hits import Places, find_hits

N_DAMAGED = 100


@pytest.fixture(scope="module")
def messy():
    rng = np.random.default_rng(0)
    genome = messy_reads.reference(rng)
    return genome, {
        kind: messy_reads.reads(genome, rng, 150, kind) for kind in ("bisulfite", "tags")
    }


@pytest.fixture
def in_small_pieces(monkeypatch):
    """Rewrites a BAM in blocks that cut its records, and has it read a few blocks at a time."""
    monkeypatch.setattr(_bgzf, "_BLOCK_BYTES", 333)
    monkeypatch.setattr(streams, "PIECE_BYTES", 700)

    def rewrite(path):
        path.write_bytes(b"".join(_bgzf.bgzf_blocks([gzip.decompress(path.read_bytes())])))
        return path

    return rewrite


def name_of(batch, read):
    return batch.data[read["first_byte"] + 36 :][
        : batch.data[read["first_byte"] + 12] - 1
    ].tobytes()


def walked(path, fasta=None, **options):
    """Each fragment, as a list of its reads' fields and bases."""
    (header,) = read_headers(path, fasta)
    axis = Axis([header])
    origins, places = axis.bounds(header)[:, 0], Places.of(np.arange(min(axis.size, 1000)))
    fragments = []
    for batch in walk.walk(header, axis, lambda batch: batch, Filters(), **options):
        hits, before = find_hits(batch, places), len(fragments)
        for i, read in enumerate(batch.reads):
            if before + read["fragment"] == len(fragments):
                fragments.append([])
            own = hits[(hits["read"] == i) & (hits["offset"] >= 0)]
            at = own["place"] - origins[read["contig"]]
            bases = zip(at.tolist(), own[["offset", "base", "quality"]].tolist(), strict=True)
            fields = read[["contig", "flag", "mapq", "haplotype", "phase_set"]].tolist()
            fragments[-1].append((name_of(batch, read), *fields, dict(bases)))
    return fragments


def as_pysam_has_it(read):
    codes = ["=ACMGRSVTWYHKDBN".index(base) for base in read.query_sequence]
    bases = {
        at: (i, codes[i], read.query_qualities[i])
        for at, i in messy_reads.offsets(read).items()
        if i is not None
    }
    tags = dict(read.get_tags())
    fields = (
        read.reference_id,
        read.flag,
        read.mapping_quality,
        tags.get("HP", 0),
        tags.get("PS", -1),
    )
    return read.query_name.encode(), *fields, bases


def in_order(fragments):
    return sorted((sorted(reads, key=repr) for reads in fragments), key=repr)


@pytest.mark.parametrize(
    ("order", "suffix", "n_jobs"),
    [("place", "bam", 1), ("place", "bam", 2), ("name", "bam", 1), ("place", "sam", 1)],
)
def test_every_read_comes_once_and_beside_its_mate(
    messy, tmp_path, in_small_pieces, order, suffix, n_jobs
):
    reads = messy[1]["bisulfite"]
    reads = messy_reads.by_place(reads) if order == "place" else reads
    path = messy_reads.write(tmp_path / f"x.{suffix}", reads, "wb" if suffix == "bam" else "w")
    expected = {}
    for i, read in enumerate(reads):
        alone = read.is_secondary or read.is_qcfail
        expected.setdefault(i if alone else read.query_name, []).append(as_pysam_has_it(read))
    found = walked(in_small_pieces(path) if suffix == "bam" else path, n_jobs=n_jobs)
    assert in_order(found) == in_order(expected.values())


def test_no_fragment_starts_before_what_was_settled(messy, tmp_path, in_small_pieces):
    path = messy_reads.write(tmp_path / "x.bam", messy_reads.by_place(messy[1]["bisulfite"]))
    (header,) = read_headers(in_small_pieces(path), None)
    batches = list(walk.walk(header, Axis([header]), lambda batch: batch, Filters()))
    assert len(batches) > 5
    assert batches[-2].settled > 300
    for batch, later in pairwise(batches):
        assert later.reads["start"].min() >= batch.settled


def test_an_index_leads_to_the_same_fragments(messy, tmp_path, monkeypatch):
    path = messy_reads.write(tmp_path / "x.bam", messy_reads.by_place(messy[1]["bisulfite"]))
    pysam.index(str(path))
    second = [reads for reads in walked(path) if reads[0][1] == 1]
    monkeypatch.setattr(walk, "_SAMTOOLS_START_BYTES", -np.inf)
    monkeypatch.setattr(walk, "MAX_INSERT", 5)
    within = Axis(read_headers(path, None)).spans(
        Intervals(pd.Categorical(["2"]), np.r_[0], np.r_[999])
    )
    assert in_order(walked(path, within=within)) == in_order(second)


def test_a_sample_finds_its_way_into_the_middle_of_a_file(
    messy, tmp_path, in_small_pieces, monkeypatch
):
    reads = messy_reads.by_place(messy[1]["bisulfite"])
    (header,) = read_headers(in_small_pieces(messy_reads.write(tmp_path / "x.bam", reads)), None)
    monkeypatch.setattr(sampling, "_LEAST", header.size // 3)
    monkeypatch.setattr(sampling, "_STRETCH", header.size // 15)
    monkeypatch.setattr(sampling, "_INFLATION", 1)
    batches = sampling.sample_reads(header, Axis([header]), Filters(), 1)
    rank = {(read.query_name.encode(), read.flag): i for i, read in enumerate(reads)}
    ranks = [rank[name_of(batch, read), read["flag"]] for batch in batches for read in batch.reads]
    assert ranks == sorted(set(ranks))
    assert len(ranks) < len(reads) / 3
    assert np.histogram(ranks, 4, (0, len(reads)))[0].all()


def test_a_cigar_too_long_for_its_field(tmp_path):
    header = pysam.AlignmentHeader.from_references(["chr1"], [10**5])
    line = f"r\t0\tchr1\t1\t60\t{'1M1I' * 40_000}\t*\t0\t0\t{'AC' * 40_000}\t*"
    path = messy_reads.write(tmp_path / "x.bam", [pysam.AlignedSegment.fromstring(line, header)])
    assert walked(path)[0][0][-1][900] == (1800, 1, 255)


def test_files_in_which_mates_cannot_be_found(messy, tmp_path):
    reads = messy[1]["bisulfite"]
    shuffled = [reads[i] for i in np.random.default_rng(0).permutation(len(reads))]
    with pytest.raises(ValueError, match="sorted neither by position nor by name"):
        walked(messy_reads.write(tmp_path / "x.bam", shuffled))
    assert len(walked(tmp_path / "x.bam", join_mates=False)) == len(reads)
    paired = next(read for read in reads if read.flag & 0xF01 == 1)
    with pytest.raises(ValueError, match="1001 neighbouring reads of one name"):
        walked(messy_reads.write(tmp_path / "y.bam", [paired] * 1001))


def test_damaged_blocks_and_text(messy, tmp_path, in_small_pieces):
    path = in_small_pieces(messy_reads.write(tmp_path / "x.bam", messy[1]["tags"]))
    whole = path.read_bytes()
    start = whole.index(whole[:16], len(whole) // 2)
    for at, byte in [
        (start, 0),
        (start + 16, 7),
        (start + 30, whole[start + 30] ^ 1),
        (start - 4, 0),
    ]:
        path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
        with pytest.raises(ValueError, match=r"x\.bam cannot be read .*a block"):
            walked(path)
    path.write_bytes(b"".join(_bgzf.bgzf_blocks([gzip.decompress(whole)[:-5]])))
    with pytest.raises(ValueError, match="ends inside a read"):
        walked(path)
    sam = messy_reads.write(tmp_path / "x.sam", messy[1]["tags"], "w")
    sam.write_text(sam.read_text() + "half\ta line\n")
    with pytest.raises(
        ValueError, match=r"x\.sam cannot be read as alignments \(.*(Parse|reading)"
    ):
        walked(sam)


def damaged(data, first, rng):
    data = bytearray(data)
    for at in rng.integers(first, len(data), rng.integers(1, 3)):
        data[at] = rng.choice([0, 1, 127, 128, 255, rng.integers(256), *b",;9BZ"])
    return data


@pytest.mark.filterwarnings("ignore:.*poorly converted")
@pytest.mark.parametrize("kind", ["bisulfite", "tags"])
def test_damaged_records_are_refused_or_read_as_pysam_does(messy, tmp_path, kind):
    rng, fasta = np.random.default_rng(1), messy_reads.write_fasta(tmp_path / "g.fa", messy[0])
    path = messy_reads.write(tmp_path / "x.bam", messy[1][kind][:6])
    sound, refused = gzip.decompress(path.read_bytes()), 0
    first = sound.index(b"chr2\0") + 9
    for _ in range(N_DAMAGED):
        path.write_bytes(b"".join(_bgzf.bgzf_blocks([bytes(damaged(sound, first, rng))])))
        try:
            found = [read for reads in walked(path, join_mates=False) for read in reads]
        except ValueError as error:
            assert "x.bam cannot be read" in str(error)  # noqa: PT017
            refused += 1
            continue
        with pysam.AlignmentFile(str(path)) as theirs:
            for ours, read in zip(found, theirs, strict=True):
                assert ours[3] == read.mapping_quality
                is_aligned = not ours[2] & 4 and read.cigartuples and read.query_sequence
                if is_aligned and read.reference_length < 10**4:  # the oracle lists every base
                    inside = {
                        at: i
                        for at, i in messy_reads.offsets(read).items()
                        if at < messy_reads.LENGTHS[read.reference_name]
                    }
                    assert {at: base[0] for at, base in ours[-1].items()} == {
                        at: i for at, i in inside.items() if i is not None
                    }
        with suppress(ValueError):
            assert io.count_methylation(path, fasta, context=None, n_jobs=1).X.max() <= 6
    assert 0.1 < refused / N_DAMAGED < 0.9

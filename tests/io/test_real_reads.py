"""count_methylation against other tools' stored output."""

import re
from collections import Counter

import messy_reads
import numpy as np
import pandas as pd
import pysam
import pytest

from skmeth import io

UNFILTERED = {"min_mapq": 0, "min_baseq": 0, "trim": 0, "mask_snps": False, "keep_duplicates": True}
CHR22 = 50_818_468
AS_BISMARK = UNFILTERED | {"mates": "bismark"}


def table(adata):
    return pd.DataFrame({"mc": adata.layers["mc"][0], "total": adata.X[0]}, adata.var_names).astype(
        int
    )


def differing(ours, theirs):
    ours, theirs = ours.align(theirs, fill_value=0)
    return ours.index[(ours != theirs).any(axis=1)]


def reads_of(path):
    with pysam.AlignmentFile(str(path)) as reads:
        return list(reads)


def fasta_with(path, contig, letters, length):
    """Some data come without their genome. This one is N, but for the letters at 0-based places."""
    bases = np.full(length, b"N")
    bases[list(letters)] = list(letters.values())
    path.write_bytes(f">{contig}\n".encode() + bases.tobytes() + b"\n")
    return path


@pytest.mark.parametrize("layout", ["se", "pe"])
def test_dragens_report(data, layout):
    folder = data / "reads/three-aligners"
    ours = io.count_methylation(
        folder / f"dragen-{layout}-unsort-xg-xm.bam",
        folder / "reference.fasta",
        context=None,
        mates="first",
        **UNFILTERED,
    )
    theirs = io.read_bisulfite(folder / f"dragen-{layout}.CX_report.txt.gz", context=None)
    assert ours.n_vars > 3000
    assert differing(table(ours), table(theirs)).empty
    assert ours.var[["strand", "context"]].equals(
        theirs.var.loc[ours.var_names, ["strand", "context"]]
    )


@pytest.mark.parametrize("layout", ["se", "pe"])
def test_three_aligners_agree_on_the_reads_that_they_place_alike(data, tmp_path, layout):
    folder = data / "reads/three-aligners"
    files = {path.name: reads_of(path) for path in folder.glob(f"*-{layout}-*.bam")}
    placed = Counter(
        (r.query_name, r.reference_name, r.reference_start, r.cigarstring)
        for reads in files.values()
        for r in reads
        if not r.is_qcfail
    )
    alike = Counter(name for (name, *_), n in placed.items() if n == 3)
    names = {name for name, n in alike.items() if n == 1 + (layout == "pe")}
    assert len(names) > 55
    bams = [
        messy_reads.write(tmp_path / name, [r for r in reads if r.query_name in names])
        for name, reads in files.items()
    ]
    found = io.count_methylation(bams, folder / "reference.fasta", context=None, min_mapq=0)
    assert found.n_obs == 3
    assert (found.X[0] == found.X).all()
    assert (found.layers["mc"] == found.layers["mc"][0]).all()


@pytest.mark.parametrize("name", ["CRC1", "NORM1"])
def test_bismarks_counts_but_where_an_indel_changes_the_context(real_reads, tmp_path, name):
    whole, fasta = real_reads(f"bismark-colon/{name}_chr19_trim.bam")
    reads = reads_of(whole)
    mates = Counter(read.query_name for read in reads)
    bam = messy_reads.write(
        tmp_path / "x.bam", [read for read in reads if mates[read.query_name] == 2]
    )
    ours = io.count_methylation(bam, fasta, **AS_BISMARK)
    theirs = io.read_bisulfite(whole.with_name(f"{name}.pairs.bismark.cov.gz"))
    gaps = [
        (end, start)
        for read in reads
        for (_, end), (start, _) in zip(read.get_blocks(), read.get_blocks()[1:], strict=False)
    ]
    beside_gaps = {f"19:{pos}" for end, start in gaps for pos in (end, start + 1)}
    sites = differing(table(ours), table(theirs))
    assert set(sites) <= beside_gaps
    assert len(sites) == 6 < 800 < ours.n_vars


def test_bismarks_counts_of_a_library_that_is_not_directional(data, tmp_path):
    """The pairs are moved side by side onto one contig, which is built from their MD and XM tags."""
    folder = data / "reads/bismark-nondirectional"
    reads, letters, names = reads_of(folder / "nondir_pe_1030.bam"), {}, {}
    for i, pair in enumerate(zip(reads[::2], reads[1::2], strict=True)):
        shift = 1000 * (i + 1) - pair[0].reference_start
        for read in pair:
            for offset, at, base in read.get_aligned_pairs(matches_only=True, with_seq=True):
                letters[at + shift], names[f"chr1:{at + shift + 1}"] = (
                    base,
                    f"{read.reference_name}:{at + 1}",
                )
                if read.get_tag("XM")[offset] in "zZ":
                    letters[at + shift + (1 if base in "Cc" else -1)] = "G" if base in "Cc" else "C"
            read.reference_name = read.next_reference_name = "chr1"
            read.reference_start += shift
            read.next_reference_start += shift
    fasta = fasta_with(tmp_path / "g.fa", "chr1", letters, 20_000)
    with pytest.warns(UserWarning, match="only 62%"):  # as its XM tags say
        ours = table(
            io.count_methylation(messy_reads.write(tmp_path / "x.bam", reads), fasta, **AS_BISMARK)
        )
    theirs = table(io.read_bisulfite(folder / "nondir_pe_1030.bismark.cov.gz"))
    assert differing(ours.rename(names), theirs).empty


@pytest.mark.parametrize(
    ("bam", "n_differing"),
    [("snrpn/PrEC.SNRPN.bam", 1), ("biscuit-emseq/NA12878.EMSEQ.GAPDH.bam", 10)],
)
def test_methyldackels_counts_and_the_default_trim(real_reads, bam, n_differing):
    files = real_reads(bam)
    ours = table(io.count_methylation(*files, min_baseq=5, trim=0, mask_snps=False))
    theirs = table(io.read_bisulfite(files[0].with_name("methyldackel_CpG.bedGraph")))
    assert len(differing(ours, theirs)) == n_differing  # docs/reads.md gives the causes
    default = io.count_methylation(*files).obs.iloc[0]
    assert (default["trimmed_r1_start"], default["trimmed_r2_start"], default["rrbs"]) == (
        0,
        2,
        False,
    )
    assert default["conversion"] > 0.995


@pytest.mark.parametrize(("strand", "letter"), [("+", "C"), ("-", "G")])
def test_modkits_pileup(data, tmp_path, strand, letter):
    bam, letters = data / "reads/ont/dna_5mCG_5hmCG_mm_chr22.bam", {}
    for read in reads_of(bam):
        if read.is_reverse == (strand == "-"):
            at = read.get_reference_positions(full_length=True)
            letters |= {
                at[i]: letter for calls in read.modified_bases.values() for i, _ in calls if at[i]
            }
    fasta = fasta_with(tmp_path / "g.fa", "chr22", letters, CHR22)
    rows = pd.read_table(bam.with_suffix(".mk.pileup.bed.gz"), header=None)
    for codes in (["m"], ["m", "h"]):
        ours = io.count_methylation(
            bam, fasta, context=None, modification=codes, min_probability=0.703125, **UNFILTERED
        )
        own = rows[(rows[5] == strand) & rows[3].isin(codes)]
        theirs = own.groupby("chr22:" + own[2].astype(str)).agg(mc=(11, "sum"), total=(9, "max"))
        assert len(theirs) > 4000
        assert differing(table(ours), theirs).empty


@pytest.mark.parametrize("name", ["ont/dna_5mC_5hmC_mm_chr22", "hifi/example-hifi"])
def test_modkits_calls_of_each_read(data, tmp_path, name):
    rows = pd.read_table(next(data.glob(f"reads/{name}.mk.extract*"))).query("ref_position >= 0")
    chances = rows.pivot(
        index=["ref_mod_strand", "ref_position", "read_id"], columns="mod_code", values="mod_qual"
    )
    rival = np.maximum(1 - chances.sum(axis=1), chances.get("h", 0))
    for strand, letter in (("+", "C"), ("-", "G")):
        theirs = (chances["m"] > rival)[strand].groupby("ref_position").agg(mc="sum", total="size")
        fasta = fasta_with(tmp_path / "g.fa", "chr22", dict.fromkeys(theirs.index, letter), CHR22)
        ours = io.count_methylation(
            data / f"reads/{name}.bam", fasta, context=None, min_probability=0, **UNFILTERED
        )
        assert len(theirs) > 300
        assert differing(table(ours), theirs.rename(lambda at: f"chr22:{at + 1}")).empty


@pytest.mark.parametrize("name", ["chebi", "double", "explicit", "multi", "orient"])
def test_the_specifications_vectors(data, save, name):
    """Each read is aligned to itself. An expansion has each base of both strands, as sequenced."""
    path = data / f"reads/mm-vectors/MM-{name}.sam"
    records = [line.split("\t") for line in path.read_text().splitlines() if line[0] != "@"]
    expansions = path.with_suffix(".txt").read_text().strip().split("\n\n")
    for (_, flag, *_, bases, _), tags, expansion in zip(
        (r[:11] for r in records), (r[11:] for r in records), expansions, strict=True
    ):
        n, fasta = len(bases), save("g.fa", ">1", bases)
        sam = save(
            "x.sam", f"@SQ SN:1 LN:{n}", f"r {flag} 1 1 60 {n}M * 0 0 {bases} * {' '.join(tags)}"
        )
        bam = messy_reads.write(sam.with_suffix(".bam"), reads_of(sam))
        listed = {}
        for i, line in enumerate(expansion.splitlines()):
            for cell in line.split():
                calls = {
                    code.strip("()"): int(percent)
                    for code, percent in re.findall(r"([a-z]|\(\d+\))(\d+)", cell[1:])
                }
                if cell[0] == "C" and "m" in calls:
                    listed[f"1:{n - i if flag == '16' else i + 1}"] = calls
        assert listed
        for site, calls in listed.items():
            states = {"none": 99.9 - sum(calls.values()), **calls}
            percent, options = max(states.values()), {"context": None, "sites": [site]}
            sure = io.count_methylation(bam, fasta, min_probability=(percent - 2) / 100, **options)
            assert table(sure).to_numpy().tolist() == [[max(states, key=states.get) == "m", 1]]
            with pytest.raises(ValueError, match="No site"):
                io.count_methylation(
                    bam, fasta, min_probability=min(percent + 1, 100) / 100, **options
                )

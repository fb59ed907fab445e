import anndata
import libraries
import messy_reads
import numpy as np
import pandas as pd
import pysam
import pytest

from skmeth import io


def by_site(adata):
    counts = zip(adata.X[0].tolist(), adata.layers["mc"][0].tolist(), strict=True)
    return dict(zip(zip(adata.var["chrom"], adata.var["pos"], strict=True), counts, strict=True))


def left_out(adata):
    reasons = adata.obs.filter(like="left_out_").iloc[0]
    return {key.removeprefix("left_out_"): n for key, n in reasons.items() if n}


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    rng, folder = np.random.default_rng(2), tmp_path_factory.mktemp("messy")
    genome = messy_reads.reference(rng)
    files = {"genome": genome, "fasta": messy_reads.write_fasta(folder / "g.fa", genome)}
    for kind in ("bisulfite", "tags"):
        reads = messy_reads.by_place(messy_reads.reads(genome, rng, 400, kind))
        files[kind] = reads, messy_reads.write(folder / f"{kind}.bam", reads)
    return files


@pytest.fixture
def count(save):
    """Counts reads that are given as "flag start CIGAR bases tags" on a given reference."""

    def run(reference, *reads, **options):
        lines = []
        for i, (flag, start, cigar, bases, *tags) in enumerate(map(str.split, reads)):
            name = "pair" if int(flag) & 1 else f"r{i}"
            lines.append(
                " ".join([name, flag, "chr1", start, "60", cigar, "* 0 0", bases, "*", *tags])
            )
        sam = save("x.sam", f"@SQ SN:chr1 LN:{len(reference)}", *lines)
        pysam.sort("-o", str(sam.with_suffix(".bam")), str(sam))
        return io.count_methylation(
            sam.with_suffix(".bam"), save("g.fa", ">chr1", reference), **options
        )

    return run


@pytest.mark.parametrize(
    ("context", "trim", "min_baseq", "mask_snps"),
    [
        ("CG", (0, 0, 0, 0), 0, False),
        (None, (1, 2, 5, 0), 20, False),
        (None, (3, 0, 0, 4), 10, True),
    ],
)
def test_bisulfite_counts_equal_a_plain_loop(
    messy, monkeypatch, context, trim, min_baseq, mask_snps
):
    monkeypatch.setattr("skmeth._kernels.reads._VARIANT_PRIOR", 1e-300)  # leaves the rule for reads
    reads, bam = messy["bisulfite"]
    options = {"trim": trim, "min_baseq": min_baseq, "mask_snps": mask_snps}
    found = io.count_methylation(
        bam, messy["fasta"], context=context, keep_duplicates=False, **options
    )
    counts, reasons = messy_reads.count_bisulfite(
        reads, messy["genome"], only_cpgs=context == "CG", **options
    )
    assert by_site(found) == {site: tuple(n) for site, n in counts.items()}
    assert left_out(found) == reasons
    assert len(reasons) >= 10


@pytest.mark.parametrize(
    ("base", "wanted", "least"),
    [("C", ["m"], 0), ("C", ["m", "h"], 0.7), ("C", ["21839"], 0), ("A", ["a"], 0.6)],
)
def test_tag_counts_equal_htslibs_reading(messy, base, wanted, least):
    probe = pysam.AlignedSegment()
    probe.query_sequence, probe.tags = "AC", [("MM", "C+27551;C+21839?;")]
    if probe.modified_bases:
        pytest.skip("This htslib invents calls for a ChEBI number that lists no base")
    reads, bam = messy["tags"]
    found = io.count_methylation(
        bam,
        messy["fasta"],
        context=None,
        modification=wanted,
        min_probability=least,
        mask_snps=False,
    )
    counts = messy_reads.count_tags(
        reads, messy["genome"], base=base, wanted=wanted, min_probability=least
    )
    assert by_site(found) == {site: tuple(n) for site, n in counts.items()}
    assert found.n_vars > 50
    assert found.obs["min_probability"].item() == least


@pytest.mark.parametrize("kind", ["bisulfite", "tags"])
@pytest.mark.parametrize("merge_strands", [False, True])
def test_regions_and_sites_are_cut_from_the_whole(messy, kind, merge_strands):
    def count(**options):
        return io.count_methylation(
            messy[kind][1],
            messy["fasta"],
            context=["CG", "CHH"],
            merge_strands=merge_strands,
            **options,
        )

    whole = count()
    first_c = whole.var.query("context == 'CG' and strand != '-' and chrom == 'chr1'")[
        "pos"
    ].to_numpy()
    regions = pd.DataFrame(
        {
            "chrom": ["1", "chr1", "other"],
            "start": [first_c[3], 200, 0],
            "end": [first_c[9], 260, 9],
        }
    )
    pos = whole.var["pos"]
    inside = (whole.var["chrom"] == "chr1") & (
        pos.between(first_c[3] + 1, first_c[9]) | pos.between(201, 260)
    )
    assert by_site(count(regions=regions)) == by_site(whole[:, inside])
    names = [*whole.var_names[::-7], "chr9:5"]
    chosen = count(sites=names)
    assert list(chosen.var_names) == names
    assert chosen.X[0].tolist() == [*whole.X[0, ::-7], 0]


def test_strands_merge_and_kinds_mix_in_a_store(messy, tmp_path):
    bams = {kind: messy[kind][1] for kind in ("bisulfite", "tags")}
    sheet = pd.DataFrame({"sample": ["tags", "bisulfite"], "group": ["b", "a"]})
    apart = io.count_methylation(bams, messy["fasta"], obs=sheet)
    assert apart.obs[["format", "group"]].to_numpy().tolist() == [
        ["bisulfite_bam", "a"],
        ["modbam", "b"],
    ]
    apart.write_h5ad(tmp_path / "x.h5ad")
    io.count_methylation(bams, messy["fasta"], merge_strands=True, store=tmp_path / "x.zarr")
    merged = anndata.read_zarr(tmp_path / "x.zarr")
    names = (
        apart.var["chrom"].astype(str)
        + ":"
        + (apart.var["pos"] - (apart.var["strand"] == "-")).astype(str)
    )
    added = apart.to_df("mc").T.groupby(names).sum().loc[merged.var_names]
    np.testing.assert_array_equal(merged.layers["mc"][0], added["bisulfite"])
    assert set(merged.var["strand"]) == {"."}
    assert merged.uns["mbias"].equals(apart.uns["mbias"])


def test_a_cram_gives_the_same(messy, tmp_path):
    reads = [read for read in messy["bisulfite"][0] if "P" not in read.cigarstring]
    cram = messy_reads.write(
        tmp_path / "x.cram", reads, "wc", reference_filename=str(messy["fasta"])
    )
    bam = messy_reads.write(tmp_path / "x.bam", reads)
    assert by_site(io.count_methylation(cram, messy["fasta"])) == by_site(
        io.count_methylation(bam, messy["fasta"])
    )


def test_mates_that_disagree(count, save):
    sam = save(
        "m.sam",
        "@SQ SN:chr1 LN:4",
        "p 99 chr1 1 60 4M = 1 4 ACGA I5II XG:Z:CT",
        "p 147 chr1 1 60 4M = 1 -4 ATGA IIII XG:Z:CT",
    )
    fasta = save("g.fa", ">chr1", "ACGA")
    assert by_site(io.count_methylation(sam, fasta)) == {("chr1", 2): (1, 0)}
    assert by_site(io.count_methylation(sam, fasta, mates="first")) == {("chr1", 2): (1, 1)}


def test_the_start_of_a_read_is_known_from_its_conversion_tags(count):
    """Bismark flags a lone read of a complementary strand by the strand that it tells of."""
    found = count("CGAACG", "0 1 6M CGAACG XR:Z:GA XG:Z:CT", trim=(2, 0, 0, 0))
    assert by_site(found) == {("chr1", 1): (1, 1)}


def test_a_wrong_strand_tag_yields_to_the_bases(count):
    found = count("GAGAGAGAGACGA", "0 1 13M AAAAAAAAAACAA YD:Z:f", "0 1 13M AAAAAAAAAACGA YD:A:u")
    assert by_site(found) == {("chr1", 12): (2, 1)}


def test_a_duplex_molecule_counts_once(count):
    duplex = "0 1 4M ACGA MM:Z:C+m?,0;G-m?,0; ML:B:C,250,3 dx:i:1"
    parent = "0 1 4M ACGA MM:Z:C+m?,0; ML:B:C,250 dx:i:-1"
    assert by_site(count("ACGA", duplex, parent)) == {("chr1", 2): (1, 1), ("chr1", 3): (1, 0)}
    merged = count("ACGA", duplex, parent, merge_strands=True)
    assert (by_site(merged), left_out(merged)) == ({("chr1", 2): (1, 1)}, {"same_fragment": 2})


@pytest.mark.parametrize(
    "tags",
    [
        "MM:Z:C+m,1; ML:B:C,9", "MM:Z:C+m,0; ML:B:C,9,9", "MM:Z:C+mh,0; ML:B:C,9", "MM:Z:C+m,0 ML:B:C,9",
        "MM:Z:C+m,; ML:B:C,9", "MM:Z:Cm,0; ML:B:C,9", "MM:Z:C+,0; ML:B:C,9", "MM:Z:C+m,-1; ML:B:C,9",
        "MM:Z:C+m,0; ML:B:C,9 MN:i:5", "MM:Z:C+m,99999999999999999999999; ML:B:C,9",
    ],
)  # fmt: skip
def test_tags_that_do_not_fit_their_read(count, tags):
    good, bad = "0 1 4M ACGA MM:Z:C+m,0;", f"0 1 4M ACGA {tags}"
    found = count("ACGA", good, good, bad)
    assert (by_site(found), left_out(found)) == ({("chr1", 2): (2, 2)}, {"bad_tags": 1})
    with pytest.raises(ValueError, match="do not fit 2 of 3 reads"):
        count("ACGA", good, bad, bad)


def test_unmarked_tags_of_cpgs_alone_imply_nothing_of_other_cytosines(count):
    def sites(mark):
        return list(
            count("CGACGACAA", f"0 1 9M CGACGACAA MM:Z:C+m{mark},0; ML:B:C,255", context=None).var[
                "pos"
            ]
        )

    assert (sites(""), sites("."), sites("?")) == ([1, 4], [1, 4, 7], [1])


def test_the_default_threshold_drops_the_doubtful_tenth_and_no_sure_call(count):
    def reads(*chances):
        return [f"0 1 4M ACGA MM:Z:C+m?,0; ML:B:C,{chance}" for chance in chances]

    found = count("ACGA", *reads(130, 120, 200, *[255] * 18))
    assert (found.obs["min_probability"].item(), left_out(found)) == (
        200.5 / 256,
        {"low_probability": 2},
    )
    rare = count("ACGA", *reads(250), *["0 1 4M ACGA MM:Z:C+m.;"] * 30)
    assert by_site(rare) == {("chr1", 2): (31, 1)}


def test_listed_snps_mask_their_own_samples_sites(count, write_vcf, tmp_path):
    reference = "ACGTACGTACATACGT"
    count(reference, "0 1 16M ACGTACGTATATACGT XG:Z:CT", "16 1 16M ACGTACGTACATACGT XG:Z:GA")
    vcf = write_vcf(
        "ab",
        "2 C T . GT 0/1 0/0",
        "7 G A . GT ./. 1/1",
        "11 A G . GT 0/1 0/0",
        "16 T A . GT 1/1 1/1",
    )
    bams = {"b": tmp_path / "x.bam", "a": tmp_path / "x.bam"}
    found = io.count_methylation(bams, tmp_path / "g.fa", variants=vcf, context=None)
    assert found.var["pos"].tolist() == [2, 3, 6, 7, 10, 14, 15]
    assert found.X.tolist() == [[1, 1, 0, 0, 1, 1, 1], [0, 0, 1, 1, 0, 1, 1]]
    assert found.obs[["person", "left_out_snp"]].to_numpy().tolist() == [["b", 2], ["a", 3]]
    with pytest.raises(ValueError, match="contradicts the REF allele"):
        io.count_methylation(
            bams, tmp_path / "g.fa", variants=write_vcf("ab", "2 A T . GT 0/1 0/0")
        )


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return libraries.genome(
        tmp_path_factory.mktemp("genome"), 60_000, np.random.default_rng(3), cpg_share=0.04
    )


def excess(adata, reference):
    """The methylated calls, over as many as the true levels lead one to expect."""
    return adata.layers["mc"].sum() / (adata.X[0] @ reference.levels_at(adata))


def trimmed(adata):
    return adata.obs.filter(like="trimmed").iloc[0].tolist()


@pytest.mark.parametrize("repaired", [0, 12])
def test_repaired_ends_are_found_and_left_out(reference, tmp_path, repaired):
    rng = np.random.default_rng(4)
    bam = libraries.bisulfite(
        tmp_path / "x.bam",
        reference,
        libraries.sheared(reference, 6000, rng),
        rng,
        repaired=repaired,
    )
    found, raw = (io.count_methylation(bam, reference.fasta, trim=trim) for trim in (None, 0))
    assert trimmed(found) == [0, 0, repaired, 0]
    assert excess(found, reference) == pytest.approx(1, abs=0.012)
    assert excess(raw, reference) == pytest.approx(1 - repaired / 180, abs=0.015)
    assert found.obs["conversion"].item() == pytest.approx(0.995, abs=0.002)
    curve = found.uns["mbias"].query("read == 2 and end == 5")
    assert (curve["mc"] < 0.1 * curve["total"]).tolist() == (~curve["kept"]).tolist()


def test_rrbs_keeps_its_duplicates_and_its_cut_sites_but_not_what_was_filled_in(
    reference, tmp_path
):
    rng = np.random.default_rng(5)
    fragments = libraries.digested(reference, 4000, rng, 40)
    level = reference.level.copy()
    level[np.r_[fragments[0], fragments[0] + 1, fragments[1] - 2, fragments[1] - 1]] = (
        0.3  # unlike the rest
    )
    reference = reference._replace(level=level)
    bam = libraries.bisulfite(
        tmp_path / "x.bam", reference, fragments, rng, length=40, repaired=2, flag=0x400
    )
    found = io.count_methylation(bam, reference.fasta, merge_strands=True)
    assert (found.obs["rrbs"].item(), trimmed(found), found.obs["left_out_duplicate"].item()) == (
        True,
        [0] * 4,
        0,
    )
    at_cuts = found[:, found.var["pos"].isin(fragments[0] + 1)]
    assert at_cuts.X.sum() > 2000
    assert excess(at_cuts, reference) == pytest.approx(1, abs=0.1)
    assert (
        io.count_methylation(bam, reference.fasta, keep_duplicates=False).X.sum()
        < 0.1 * found.X.sum()
    )


def test_amplicons_flagged_as_duplicates_are_pointed_out(reference, tmp_path):
    starts = np.repeat([1000, 5000], 50)
    bam = libraries.bisulfite(
        tmp_path / "x.bam", reference, (starts, starts + 150), np.random.default_rng(6), flag=0x400
    )
    with pytest.warns(UserWarning, match="96% of the reads .* keep_duplicates=True"):
        io.count_methylation(bam, reference.fasta)
    assert trimmed(io.count_methylation(bam, reference.fasta, keep_duplicates=True)) == [0] * 4


def test_reads_of_the_other_strand_show_a_destroyed_cpg(reference, tmp_path):
    rng = np.random.default_rng(7)
    cpgs = np.flatnonzero(reference.level)[::2]
    other, lost = reference.bases.copy(), cpgs[20:-20:10]
    other[lost[::2]], other[lost[1::2] + 1] = b"TA"
    bam = libraries.bisulfite(
        tmp_path / "x.bam", reference, libraries.sheared(reference, 10_000, rng), rng, other=other
    )
    found, raw = (
        io.count_methylation(bam, reference.fasta, merge_strands=True, mask_snps=mask)
        for mask in (True, False)
    )
    assert excess(raw[:, raw.var["pos"].isin(lost + 1)], reference) < 0.75
    assert np.isin(lost + 1, found.var["pos"]).mean() < 0.05
    assert np.isin(np.setdiff1d(raw.var["pos"], lost + 1), found.var["pos"]).mean() > 0.995


def test_a_long_reads_own_bases_show_a_destroyed_cpg(count):
    reads = (
        "0 1 4M ACGA MM:Z:C+m.,0; ML:B:C,255",
        "0 1 4M ACAA MM:Z:C+m.;",
        "0 1 4M ATGA MM:Z:C+m.;",
    )
    found = count("ACGA", *reads)
    assert (by_site(found), left_out(found)) == ({("chr1", 2): (1, 1)}, {"snp": 1, "other_base": 1})


def test_conversion_is_measured_on_a_spike_in(save):
    fasta = save("g.fa", ">chr1", "CAACAACAACGA", ">Pt", "CAACAACAACGA")
    reads = [
        f"r 0 {contig} 1 60 12M * 0 0 {bases} * XG:Z:CT"
        for contig, bases in [("chr1", "CAATAATAACGA"), ("Pt", "TAATAATAATGA")]
        for _ in range(20)
    ]
    sam = save("x.sam", "@SQ SN:chr1 LN:12", "@SQ SN:Pt LN:12", *reads)
    with pytest.warns(UserWarning, match="only 83% .* spike_in="):
        io.count_methylation(sam, fasta)
    assert io.count_methylation(sam, fasta, spike_in="Pt").obs["conversion"].item() == 1
    with pytest.raises(ValueError, match="'lambda' is not a contig"):
        io.count_methylation(sam, fasta, spike_in="lambda")


PLAIN = "CAATCGTACTTAGACCATGA" * 20
CONVERTED = PLAIN.replace("CG", "cG").replace("C", "T").upper()
WITH_TAGS = f"0 1 400M {PLAIN} MM:Z:C+m?,1; ML:B:C,9"


@pytest.mark.parametrize(
    ("reference", "read", "options", "message"),
    [
        (PLAIN, f"0 1 400M {PLAIN}", {}, "neither the strand tags .* nor MM"),
        (PLAIN, f"0 1 400M {PLAIN} XG:Z:CT", {}, "was not converted: only 0%"),
        (PLAIN[1:] + "A", f"0 1 400M {CONVERTED} XG:Z:CT", {}, r"g\.fa contradicts"),
        (PLAIN[1:] + "A", WITH_TAGS, {}, r"g\.fa contradicts"),
        (PLAIN.replace("C", "T"), f"0 1 400M {CONVERTED} XG:Z:CT", {}, "not a converted copy"),
        (PLAIN, f"4 1 * {PLAIN} MM:Z:C+m?;", {}, "no aligned read"),
        (PLAIN, f"0 1 400M {CONVERTED} XG:Z:CT", {"modification": "h"}, "cannot give modification"),
        (PLAIN, f"0 1 400M {PLAIN} MM:Z:C+m?,1;", {}, "no ML tags.*min_probability=0"),
        (PLAIN, WITH_TAGS, {"modification": "6mA"}, r"its MM tags have \['m'\]"),
        (PLAIN, WITH_TAGS, {"modification": ["m", "a"]}, "codes of one base"),
        (PLAIN, WITH_TAGS, {"context": "CHH"}, "gives a call; left out: .*no_call"),
        (PLAIN, WITH_TAGS, {"sites": ["chr2:5"]}, "Nothing in sites="),
        (
            PLAIN,
            WITH_TAGS,
            {"sites": [f"1:{i}" for i in range(1, 21)]},
            "90% of sites=, such as 1:1,",
        ),
        (PLAIN, WITH_TAGS, {"min_probability": 80}, "from 0 to 1"),
        (PLAIN, WITH_TAGS, {"trim": (1, 2)}, "one number, or four"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_wrong_files_and_parameters_are_named(count, reference, read, options, message):
    with pytest.raises(ValueError, match=message):
        count(reference, read, **options)


def test_more_sites_than_fit_in_memory_are_refused(count, monkeypatch):
    monkeypatch.setattr("skmeth.io._alignments.methylation.genome.physical_memory", lambda: 3000)
    assert count(PLAIN, WITH_TAGS).n_vars == 1
    with pytest.raises(MemoryError, match="regions="):
        count(PLAIN, WITH_TAGS, context=None)


def test_a_reference_of_other_contigs(messy, save):
    for rows, message in [
        ((">a", "ACGT"), "none of the contigs"),
        ((">chr1", messy["genome"]["chr1"]), "lacks the contig 'chr2'"),
        ((">chr1", "A" * 401), "400 bases in"),
    ]:
        with pytest.raises(ValueError, match=message):
            io.count_methylation(messy["tags"][1], save("g.fa", *rows))

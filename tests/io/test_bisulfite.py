import gzip

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from skmeth import RRBSQuantifier, SiteFilter, io

# (position, strand, methylated, total) on chr1, whose sequence is below
CALLS = [(3, "+", 1, 3), (4, "-", 0, 7), (9, "+", 12, 12), (14, "-", 17, 40)]
SEQUENCE = "AACGTTAACGTTCGAACAGTTCAA"
FORMATS = {  # file name: header, and row
    "a.bismark.cov": ("", "chr1 {p} {p} {percent} {m} {u}"),
    "a.bismark.zero.cov": ("", "chr1 {z} {p} {percent} {m} {u}"),
    "a.merged_CpG_evidence.cov": ("", "chr1 {p} {next} {percent} {m} {u}"),
    "a_CpG.bedGraph": (
        'track type="bedGraph" description="a CpG levels"',
        "chr1 {z} {p} {whole} {m} {u}",
    ),
    "a.CpG_report.txt": ("", "chr1 {p} {s} {m} {u} CG CGT"),
    "ffs.txt": ("", "chr1 {p} {s} {m} {u} CG CGT CGTT CGTTA "),
    "methylkit.txt": (
        "chrBase chr base strand coverage freqC freqT",
        "chr1.{p} chr1 {p} {fr} {n} {percent:.2f} {rest:.2f}",
    ),
    "fractions.methylKit": (
        "chrBase chr base strand coverage freqC freqT",
        "chr1.{p} chr1 {p} {fr} {n} {share:.2f} {other:.2f}",
    ),
    "encode.bed": ("", "chr1 {z} {p} . {n} {s} {z} {p} 0,255,0 {n} {percent:.0f}"),
    "gembs.bed": (
        'track name="a"',
        'chr1 {z} {p} "a" {n} {s} {z} {p} 0,255,0 {n} {whole} CG CG 30',
    ),
    "modkit.bed": (
        "",
        "chr1 {z} {p} h {n} {s} {z} {p} 255,0,0 {n} 0.00 0 {u} {m} 0 0 0 0\nchr1 {z} {p} m {n} {s} {z} {p} 255,0,0 {n} {percent:.2f} {m} {u} 0 0 0 0 0",
    ),
    "old_modkit.bed": (
        "",
        "chr1 {z} {p} m,CG,0 {n} {s} {z} {p} 255,0,0 {n}~{percent:.2f}~{m}~{u}~0~0~0~0~0",
    ),
    "spaced_modkit.bed": (
        "",
        "chr1~{z}~{p}~m~{n}~{s}~{z}~{p}~255,0,0~{n}~{percent:.2f}~{m}~{u}~0~0~0~0~0",
    ),
    "allc.tsv": ("", "chr1 {p} {s} CGT {m} {n} 1"),
    "a.CGmap": ("", "chr1 {base} {p} CG CG {share:.2f} {m} {n}"),
    "biscuit.bed": ("", "chr1 {z} {p} {share:.3f} {n}"),
    "biscuit_e.bed": ("", "chr1 {z} {p} {base} CG CG AACGT {share:.3f} {n}"),
    "bsmap_old.txt": (
        "chr pos strand context ratio total_C methy_C CI_lower CI_upper",
        "chr1 {p} {s} {five} {share:.3f} {n} {m} 0.0 1.0",
    ),
    "bsmap.txt": (
        "chr pos strand context ratio eff_CT_count C_count CT_count rev_G_count rev_GA_count CI_lower CI_upper",
        "chr1 {p} {s} CG {share:.3f} 0.50 {m} {n} NA NA 0.0 1.0",
    ),
    "tabix.txt": ("", "chr1 {p} {p} {s} {n} {m} {u}"),
    "getData.txt": ("chr start end strand coverage numCs numTs", "7 chr1 {p} {p} {s} {n} {m} {u}"),
    "numbered_contigs.txt": ("", "1.{p} 1 {p} {fr} {n} {percent:.2f} {rest:.2f}"),
    "pb_model.bed": (
        "##pb-cpg-tools-version=3\n#chrom begin end mod_score type cov est_mod_count est_unmod_count discretized_mod_score",
        "chr1 {z} {p} 41.5 Total {n} {m} {u} {percent:.1f}\nchr1 {z} {p} 3.0 hap1 1 0 1 0.0",
    ),
    "pb_count.hap2.bed": ("", "chr1 {z} {p} {percent:.1f} hap2 {n} {m} {u} 0.910 0.020"),
    "methbat.bed": (
        "",
        "chr1 {z} {p} m 0 . 0.0 hap1 1 0 1 0 0 0.000 0.045\nchr1 {z} {p} m 33 . {percent:.1f} Total {n} {m} {u} 0 0 0.783 0.050",
    ),
    "modbam2bed.bed": ("", "chr1 {z} {p} 5mC {called} {s} {z} {p} 0,0,0 {all} {percent:.2f}"),
    "modbam2bed_e.bed": (
        "",
        "chr1 {z} {p} 5mC {called} {s} {z} {p} 0,0,0 {all} {percent:.2f} {u} {m} 4",
    ),
    "modbam2bed_other.bed": (
        "",
        "chr1 {z} {p} 5mC {called} {s} {z} {p} 0,0,0 {all} {percent:.2f} 0 {m} 3 1 {u}",
    ),
    "minimod.bed": (
        "",
        "chr1 {z} {p} m {n} {s} {z} {z} 255,0,0 {n} {share:f}\nchr1 {z} {p} h 1 {s} {z} {z} 255,0,0 1 1.000000",
    ),
    "minimod_percent.bed": ("", "chr1 {z} {p} m {n} {s} {z} {z} 255,0,0 {n} {percent:f}"),
    "minimod.tsv": (
        "contig start end strand n_called n_mod freq mod_code",
        "chr1 {z} {z} {s} {n} {m} {share:f} m",
    ),
    "minimod_phased.tsv": (
        "contig start end strand n_called n_mod freq mod_code ins_offset haplotype",
        "chr1 {z} {z} {s} 1 1 1.0 m 0 1\nchr1 {z} {z} {s} 1 1 1.0 m 2 *\nchr1 {z} {z} {s} {n} {m} {share:f} m 0 *",
    ),
    "dnmtools.meth": (
        "#DNMTOOLS\n#chr1 24",
        "chr1 {z} {s} CpG {share:.6g} {n}\nchr1 1{z}0 + CXG 1 2",
    ),
    "wgbs_tools.bed": ("", "chr1 {z} {next} {m} {n}"),
    "nanopolish.tsv": (
        "chromosome start end num_motifs_in_group called_sites called_sites_methylated methylated_frequency group_sequence",
        "chr1 {z} {z} 1 {n} {m} {share:.3f} AAAAACGAAAA",
    ),
    "biscuit_ec.bed": ("", "chr1 {z} {p} {base} CG CG AACGT {percent:.0f} {m} {u}"),
    "biscuit_mergecg.bed": ("", "chr1 {z} {next} {share:.3f} {n} C:{share:.3f}:{n},G:.:0"),
    "biscuit_mergecg_c.bed": ("", "chr1 {z} {next} {percent:.0f} {m} {u} C:{share:.3f}:{n},G:.:0"),
    "methylpy_snps.tsv": ("", "chr1 {p} {s} CGT {m} {n} 1 3,3,3 0,0,0"),
    "dss.txt": ("chr pos N X", "chr1 {p} {n} {m}"),
}


def text_of(name, calls=CALLS):
    header, row = FORMATS[name]
    rows = [
        row.format(
            p=p,
            z=p - 1,
            next=p + 1,
            s=s,
            m=m,
            n=n,
            u=n - m,
            all=n + 4,
            called=1000 * n // (n + 4),
            share=m / n,
            other=1 - m / n,
            percent=100 * m / n,
            rest=100 - 100 * m / n,
            whole=100 * m // n,
            fr="FR"[s == "-"],
            base="CG"[s == "-"],
            five=SEQUENCE[p - 3 : p + 2],
        )
        for p, s, m, n in calls
    ]
    header = header if header.startswith("track") else header.replace(" ", "\t")
    return "".join(
        f"{line}\n"
        for line in [header, *(r.replace(" ", "\t").replace("~", " ") for r in rows)]
        if line
    )


@pytest.fixture
def write(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(
            gzip.compress(text.encode()) if name.endswith("gz") else text.encode()
        )
        return tmp_path / name

    return save


def rows(cpgs):
    return list(zip(cpgs.var["pos"], cpgs.layers["mc"][0], cpgs.X[0], strict=True))


EXPECTED = [(p, m, n) for p, _, m, n in CALLS]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_one_set_of_counts_in_every_format(write, name, suffix):
    assert rows(io.read_bisulfite(write(name + suffix, text_of(name, CALLS[::-1])))) == EXPECTED


@pytest.mark.parametrize("name", ["a.bismark.cov", "methylkit.txt", "dss.txt"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Sample 1\n\n" + text.replace("\t", ",") + "\n\n",
        lambda text: text.replace("\n", "\t\n"),
        lambda text: text.replace(".", ",").replace("\t", ";").upper(),
    ],
)
def test_files_that_went_through_a_spreadsheet(write, name, save):
    assert rows(io.read_bisulfite(write(name, save(text_of(name))))) == EXPECTED


def test_ambiguous_coordinates_are_asked_for(write):
    fasta = write("genome.fa", f">1\n{SEQUENCE}\n")
    zero_based = write("a.txt", text_of("a.bismark.zero.cov"))
    with pytest.raises(ValueError, match="Say format='bismark' or format='bedgraph'"):
        io.read_bisulfite(zero_based)
    assert rows(io.read_bisulfite(zero_based, format="bedgraph")) == EXPECTED
    assert rows(io.read_bisulfite(zero_based, fasta=fasta)) == EXPECTED
    with pytest.raises(ValueError, match="is 1-based"):
        io.read_bisulfite(write("c.txt", text_of("a.bismark.cov")), format="bedgraph")
    merged = write("b.txt", text_of("a.merged_CpG_evidence.cov", CALLS[::2]))
    assert rows(io.read_bisulfite(merged, fasta=fasta)) == EXPECTED[::2]


def test_strands_contexts_regions_and_modifications(write):
    fasta, merged = write("genome.fa", f">1\n{SEQUENCE}\n"), [(3, 1, 10), (9, 12, 12), (13, 17, 40)]
    report = write(
        "report.txt",
        text_of("a.CpG_report.txt") + "chr1\t17\t+\t1\t1\tCHG\tCAG\nchr1\t22\t+\t0\t0\tCHH\tCAA\n",
    )
    cov = write("a.cov", text_of("a.bismark.cov", [*CALLS, (17, "+", 1, 2)]))
    for path, options in ((report, {}), (cov, {"fasta": fasta})):
        assert rows(io.read_bisulfite(path, merge_strands=True, **options)) == merged
        assert rows(io.read_bisulfite(path, context=["CHG", "CHH"], **options)) == [(17, 1, 2)]
    for options in ({"merge_strands": True}, {"context": "CHG"}):
        with pytest.raises(ValueError, match="needs fasta="):
            io.read_bisulfite(cov, **options)
    assert (
        rows(io.read_bisulfite(cov, regions=pd.DataFrame({"chrom": ["1"], "start": 3, "end": 9})))
        == EXPECTED[1:3]
    )
    modkit = write(
        "m.bed", text_of("modkit.bed").replace("7\t0.00\t0\t7\t0\t", "7\t0.00\t2\t5\t0\t", 1)
    )
    assert rows(io.read_bisulfite(modkit, modification=["m", "h"], merge_strands=True)) == [
        (3, 3, 10),
        *merged[1:],
    ]


def test_many_files_a_store_and_new_samples(write, tmp_path):
    one = write(
        "one.bismark.cov.gz", text_of("a.bismark.cov", CALLS[:3]) + "chr2\t5\t5\t0\t0\t70000\n"
    )
    two = write("two.txt", text_of("dss.txt", CALLS[1:]).replace("chr1", "1"))
    cpgs = io.read_bisulfite([one, two], obs=write("sheet.csv", "sample,group\ntwo,b\none,a\n"))
    assert list(cpgs.var_names) == ["chr1:3", "chr1:4", "chr1:9", "chr1:14", "chr2:5"]
    assert cpgs.X.tolist() == [[3, 7, 12, 0, 70000], [0, 7, 12, 40, 0]]
    assert cpgs.obs["group"].to_dict() == {"one": "a", "two": "b"}

    lazy = io.read_bisulfite([one, two], store=tmp_path / "counts.zarr")
    np.testing.assert_array_equal(lazy.layers["mc"].compute(), cpgs.layers["mc"])
    pipeline = make_pipeline(SiteFilter(min_samples=2), RRBSQuantifier()).fit(lazy)
    new = io.read_bisulfite({"new": two}, sites=pipeline[0].sites_)
    np.testing.assert_allclose(pipeline.transform(new), pipeline.transform(cpgs)[1:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("chr\tpos\tN\tX\n", "no rows"),
        ("track type=bedGraph\nchr1\t2\t3\t50\n", "levels alone has no counts"),
        (">chr1\nACGT\n", "not in a known format"),
        ("chr\tpos\tN\tX\nchr1\t5\t3\t4\n", "impossible counts"),
        (text_of("a.bismark.cov")[:-6], "truncated"),
        (text_of("a.bismark.cov") + "chr1\t3\t3\t0\t0\t9\n", "disagree for chr1:3"),
    ],
)
def test_bad_files_are_named(write, text, message):
    with pytest.raises(ValueError, match=rf"bad\.txt.*{message}"):
        io.read_bisulfite(write("bad.txt", text))


def test_a_truncated_archive_is_refused(write):
    path = write(
        "a.cov.gz", text_of("a.bismark.cov", [(p, "+", p % 7, 9) for p in range(1, 99_999)])
    )
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match=r"a\.cov\.gz.*truncated"):
        io.read_bisulfite(path)


def test_merged_real_cpgs_sit_on_the_plus_strand(data):
    cgmap = io.read_bisulfite(
        data / "formats/methimpute/arabidopsis_bsseeker.txt.gz", merge_strands=True
    )
    sequence = "".join(
        gzip.decompress((data / "formats/methimpute/arabidopsis_sequence.fa.gz").read_bytes())
        .decode()
        .split(">")[1]
        .split()[1:]
    )
    assert {sequence[p - 1 : p + 1] for p in cgmap.var["pos"][:500]} == {"CG"}


def test_both_bismark_forms_agree(data):
    cov, report = (
        io.read_bisulfite(sorted(data.glob(f"errbs-aml-bismark/*{end}")))
        for end in ("cov.gz", "report.txt.gz")
    )
    report = report[cov.obs_names, cov.var_names]
    deep = report.X >= 10
    np.testing.assert_array_equal(
        [cov.X, cov.layers["mc"]], [report.X * deep, report.layers["mc"] * deep]
    )

"""Counting by allele, against the fragments that were written."""

from array import array
from typing import NamedTuple

import numpy as np
import pandas as pd
import pysam
import pytest

from skmeth import AllelicMethylation, io
from skmeth._kernels.allelic.reads import Calls, Members, tally_reads
from skmeth._layout import keys
from skmeth.io._alignments import streams
from skmeth.io._alignments.allelic import gathering

LENGTH, READ = 3000, 60
CONTIGS = ("chr2", "chr1")
PAIRS = ("CT", "TC", "GA", "AG", "CA", "CG", "GT", "AT", "TG", "AC")  # REF and ALT


class Fragment(NamedTuple):
    chrom: str
    haplotype: int
    block: int
    top: bool
    covered: set
    calls: dict  # by the 0-based place of the CpG's C


class Library:
    """A genome whose second haplotype has every ALT, and reads of it. SNPs touch no CpG."""

    def __init__(self, folder):
        rng = np.random.default_rng(0)
        self.folder, self.genome, rows = folder, {}, []
        for chrom in CONTIGS:
            bases = list("".join(rng.choice(["A", "T", "AC", "GT", "ACGT"], LENGTH))[:LENGTH])
            for at, (ref, alt) in zip(range(200, LENGTH - 200, 260), PAIRS, strict=True):
                bases[at - 2 : at + 3] = f"AA{ref}AA"
                rows.append((chrom, at + 1, ref, alt, "0/1"))
            self.genome[chrom] = "".join(bases)
        self.snps = pd.DataFrame(rows, columns=["chrom", "pos", "ref", "alt", "x"])
        self.fasta = folder / "genome.fa"
        self.fasta.write_text("".join(f">{k}\n{v}\n" for k, v in self.genome.items()))

    def cpgs(self, chrom):
        return [at for at in range(LENGTH) if self.genome[chrom][at : at + 2] == "CG"]

    def write(self, kind, level, *, n=1500, snps=None, name="x", sort=True, contigs=CONTIGS):
        """``level(haplotype, place)`` is the chance of methylation."""
        rng = np.random.default_rng(1)
        header = pysam.AlignmentHeader.from_references(contigs, [LENGTH] * 2)
        snps = self.snps if snps is None else snps
        fragments, reads = [], []
        for chrom in CONTIGS:
            cpgs, own = np.array(self.cpgs(chrom)), np.array([list(self.genome[chrom])] * 2)
            here = snps[snps["chrom"] == chrom]
            own[1, here["pos"] - 1] = here["alt"]
            for number in range(n):
                side, top = int(rng.integers(2)), bool(rng.integers(2)) or kind == "tags"
                start = int(rng.integers(1, LENGTH - 400))
                end = start + int(rng.integers(READ, 300))
                bases, inside = own[side].copy(), cpgs[(cpgs >= start - 1) & (cpgs < end)]
                intact = inside[(bases[inside] == "C") & (bases[inside + 1] == "G")]
                methylated = {at for at in intact if rng.random() < level(side, at)}
                spans = (
                    [(start, end)] if kind == "tags" else [(start, start + READ), (end - READ, end)]
                )
                covered = {at for a, b in spans for at in range(a, b)}
                calls = {at: at in methylated for at in intact if at + (not top) in covered}
                block = 7 if start + rng.integers(-150, 150) < 1500 else 9
                fragments.append(Fragment(chrom, side, block, top, covered, calls))
                if kind == "bisulfite":
                    spared = np.array(sorted(methylated), int) + (not top)
                    bases[bases == ("C" if top else "G")] = "T" if top else "A"
                    bases[spared] = "C" if top else "G"
                for mate, (a, b) in enumerate(spans):
                    flag = 0 if kind == "tags" else ((99, 147) if top else (163, 83))[mate]
                    line = f"{chrom}.{number} {flag} {chrom} {a + 1} 60 {b - a}M = "
                    line += f"{spans[-1 - mate][0] + 1} 0 {''.join(bases[a:b])} * HP:i:{side + 1} "
                    line += f"PS:i:{block}" + (kind != "tags") * f" XG:Z:{'CT' if top else 'GA'}"
                    read = pysam.AlignedSegment.fromstring(line.replace(" ", "\t"), header)
                    if kind == "tags":
                        ranks = np.cumsum(bases[a:b] == "C")[np.array(list(calls), int) - a]
                        skips = "".join(f",{skip}" for skip in np.diff(ranks, prepend=0) - 1)
                        read.set_tag("MM", f"C+m?{skips};")
                        if calls:
                            read.set_tag("ML", array("B", [255 * m for m in calls.values()]))
                    reads.append(read)
        if sort:
            reads.sort(key=lambda read: (read.reference_id, read.reference_start))
        return self.save(reads, name), fragments

    def save(self, reads, name):
        path = self.folder / f"{name}.bam"
        with pysam.AlignmentFile(path, "wb", header=reads[0].header) as out:
            for read in reads:
                out.write(read)
        return path

    def retagged(self, bam, name, haplotype):
        with pysam.AlignmentFile(bam) as file:
            reads = list(file)
        for number, read in enumerate(reads):
            read.set_tag("HP", haplotype(number, read))
        return self.save(reads, name)

    def count(self, bams, variants=None, **options):
        return io.count_allelic_methylation(bams, variants, fasta=self.fasta, trim=0, **options)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("allelic"))


@pytest.fixture(scope="module")
def written(library):
    def level(side, at):
        return 0.1 if side and 900 < at < 1300 else 0.8

    return {kind: library.write(kind, level, n=700, name=kind) for kind in ("bisulfite", "tags")}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(gathering, "_HELD_CALLS", 1)
    monkeypatch.setattr(streams, "PIECE_BYTES", 10_000)


def assert_tallied(loci, column, fragments, start, end):
    own = [sorted(f.calls.items()) for f in fragments]
    cpg, methylated = np.array([call for calls in own for call in calls], int).reshape(-1, 2).T
    calls = Calls(np.cumsum([0, *map(len, own)]), cpg, methylated)
    alleles = [fragment.haplotype for fragment in fragments]
    bounds = np.array([start]), np.array([end])
    expected = tally_reads(calls, Members([0, len(own)], np.arange(len(own)), alleles, *bounds))
    layers = [*np.ravel(keys.READS_BY_LEVEL), *keys.LEVEL_SUMS, *keys.SQUARES, keys.LOCAL_SQUARES]
    found = [loci.layers[key][0, column] for key in layers]
    assert found == np.concatenate(expected, axis=None).tolist()
    assert loci.X[0, column] == expected.histogram.sum() > 0
    assert loci.layers["alt"][0, column] == expected.histogram[1].sum()


@pytest.mark.parametrize("kind", ["bisulfite", "tags"])
@pytest.mark.usefixtures("small_batches")
def test_fragments_go_to_the_allele_that_their_strand_can_tell(library, written, kind):
    bam, fragments = written[kind]
    snps = library.snps.sample(frac=1, random_state=0).rename(columns={"x": kind})
    loci = library.count(bam, snps, flank=100, n_jobs=2)
    assert loci.var["pos"].tolist() == snps["pos"].tolist()
    blind = 0
    for column, (chrom, pos, ref, alt, _) in enumerate(snps.to_numpy()):
        over = [f for f in fragments if f.chrom == chrom and pos - 1 in f.covered]
        clear = [f for f in over if kind == "tags" or {ref, alt} != set("CT" if f.top else "GA")]
        blind += len(over) - len(clear)
        assert_tallied(loci, column, clear, pos - 101, pos + 100)
    assert loci.obs["unassigned_conversion"].item() == blind
    assert (loci.layers["genotype"] == 1).all()


@pytest.mark.parametrize("kind", ["bisulfite", "tags"])
@pytest.mark.usefixtures("small_batches")
def test_tiles_take_one_phase_block(library, written, kind):
    bam, fragments = written[kind]
    loci = library.count(bam, n_jobs=2)
    for column, (chrom, start, end) in enumerate(loci.var.to_numpy()):
        cpgs = library.cpgs(chrom)
        first = cpgs.index(start)
        assert first % 6 == 0
        assert end - 2 == cpgs[first : first + 12][-1]
        own = [f for f in fragments if f.chrom == chrom and f.calls]
        own = [f for f in own if min(f.calls) < end - 1 and max(f.calls) >= start]
        main = max((7, 9), key=[f.block for f in own].count)
        assert_tallied(loci, column, [f for f in own if f.block == main], start, end - 1)
    assert loci.obs["unassigned_other_phase_block"].item() > 0

    regions = AllelicMethylation(max_gap=0).fit(loci).regions_
    assert sorted(regions["chrom"]) == ["chr1", "chr2"]
    assert regions["start"].between(750, 950).all()
    assert regions["end"].between(1250, 1450).all()
    assert regions["difference"].between(-0.85, -0.55).all()


def test_regions_are_loci_as_they_were_given(library, written):
    bam, fragments = written["tags"]
    rows = [("1", 100, 900), ("chr2", 200, 300), ("chrUn", 0, 50), ("1", 150, 250), ("1", 100, 900)]
    regions = pd.DataFrame(rows, columns=["chrom", "start", "end"]).assign(name=list("abcde"))
    loci = library.count(bam, regions=regions)
    assert loci.var["name"].tolist() == list("abcd")
    assert loci.layers["genotype"].tolist() == [[1, 1, -1, 1]]
    for column, chrom in ((0, "chr1"), (1, "chr2"), (3, "chr1")):
        assert_tallied(loci, column, [f for f in fragments if f.chrom == chrom], *rows[column][1:])
    chosen = library.count({"x": bam}, library.snps, regions=regions)
    assert chosen.var_names.tolist() == ["chr2:201", "chr1:201", "chr1:461", "chr1:721"]


@pytest.mark.parametrize("by_snps", [True, False])
@pytest.mark.usefixtures("small_batches")
def test_samples_counted_apart_join_into_those_counted_together(
    library, written, by_snps, tmp_path
):
    other, _ = library.write("tags", lambda *_: 0.5, n=40, name="other", contigs=CONTIGS[::-1])
    bams = {"x": written["bisulfite"][0], "y": other}
    variants = library.snps.assign(y="0/1") if by_snps else None
    together = library.count(bams, variants)
    together.write_h5ad(tmp_path / "loci.h5ad")
    first = library.count({"x": bams["x"]}, variants, sites=together)
    joined = io.concat([first, library.count({"y": other}, variants, sites=together.var_names)])
    assert joined.var_names.equals(together.var_names)
    assert joined.layers.keys() == together.layers.keys()
    for key in together.layers:
        np.testing.assert_array_equal(joined.layers[key], together.layers[key])


@pytest.mark.parametrize("kind", ["bisulfite", "tags"])
@pytest.mark.parametrize("listed", [True, False])
def test_a_snps_own_cpg_makes_no_call(library, kind, listed):
    """Every intact CpG is methylated, and a locus has hardly any but the one that is destroyed."""
    rows = []
    for number, at in enumerate(library.cpgs("chr1")[30:-60:15]):
        offset, ref, alt = [(0, "C", "T"), (1, "G", "A"), (0, "C", "A"), (1, "G", "T")][number % 4]
        rows.append(("chr1", at + 1 + offset, ref, alt, "0/1"))
    snps = pd.DataFrame(rows, columns=library.snps.columns)
    bam, _ = library.write(kind, lambda *_: 1, n=900, snps=snps)
    loci = library.count(bam, snps, flank=20) if listed else library.count(bam, tile_cpgs=2)
    results = AllelicMethylation().fit(loci).results_.dropna(subset="qvalue")
    assert len(results) >= len(snps) / 2
    assert not results["asm"].any()
    assert results[["ref_level", "alt_level"]].min(axis=None) == 1 or not listed


def test_homozygotes_are_counted_and_a_swap_is_refused(library, written):
    bam, _ = written["tags"]
    at = [at for at in range(100, 2500) if library.genome["chr1"][at - 1 : at + 2] == "TAA"]
    at = sorted(set(at) - {pos + k for pos in library.snps["pos"] for k in range(-3, 3)})
    snps = pd.DataFrame({"chrom": "chr1", "pos": np.add(at, 1), "ref": "A", "alt": "T"})
    loci = library.count({"x": bam}, snps.assign(x="0/0"))
    assert loci.n_vars == len(at)
    assert not loci.layers["alt"].any()
    with pytest.raises(ValueError, match="'x'"):
        library.count({"x": bam}, snps.assign(x="1/1"))


def test_the_calls_of_a_locus_are_those_on_its_reads(library, written):
    bam, fragments = written["bisulfite"]
    calls = io.read_allelic_calls(
        {"x": bam}, "chr1:1241", library.snps, fasta=library.fasta, trim=0
    )
    assert calls["allele"].cat.categories.tolist() == ["REF (C)", "ALT (A)"]
    found = [
        (own["allele"].cat.codes.iloc[0], *zip(own["pos"] - 1, own["methylated"], strict=True))
        for _, own in calls.groupby("read")
    ]
    over = [f for f in fragments if f.chrom == "chr1" and 1240 in f.covered and f.calls]
    assert sorted(found) == sorted((f.haplotype, *f.calls.items()) for f in over)
    with pytest.raises(ValueError, match="does not name an interval"):
        io.read_allelic_calls(bam, "chr1:1241", fasta=library.fasta)
    with pytest.raises(ValueError, match="has both an allele and a call"):
        io.read_allelic_calls(bam, "chr1:2950-2999", fasta=library.fasta)


def test_untagged_reads_and_mates_that_disagree_are_reported(library, written):
    bam, fragments = written["bisulfite"]

    def haplotype(_, read):
        number = int(read.query_name.split(".")[1])
        return [None, 1 + read.is_read2, read.get_tag("HP")][min(number % 10, 2)]

    loci = library.count(library.retagged(bam, "some", haplotype))
    lost = [f for number, f in enumerate(fragments) if number % 10 < 2 and f.calls]
    assert loci.obs["unassigned_untagged"].item() == len(lost)


@pytest.mark.usefixtures("small_batches")
def test_files_that_cannot_be_counted_are_explained(library, written):
    bam, _ = written["tags"]
    with pytest.raises(ValueError, match=r"has an HP tag.*variants="):
        library.count(library.retagged(bam, "untagged", lambda *_: None))
    with pytest.raises(ValueError, match="HP 3"):
        library.count(library.retagged(bam, "triploid", lambda number, _: 1 + number % 3))
    with pytest.raises(ValueError, match="samtools sort"):
        library.count(library.write("tags", lambda *_: 0.5, n=700, name="raw", sort=False)[0])
    with pytest.raises(ValueError, match="bcftools merge"):
        library.count(bam, ["a.vcf", "b.vcf"])
    with pytest.raises(ValueError, match="not of cytosine"):
        library.count(bam, modification="a")
    with pytest.raises(ValueError, match="contradicts the REF allele"):
        library.count({"x": bam}, library.snps.assign(pos=library.snps["pos"] + 1))
    with pytest.raises(ValueError, match="no CpG in any of the regions"):
        library.count(bam, regions=pd.DataFrame({"chrom": ["chrUn"], "start": 0, "end": 9}))
    with pytest.raises(ValueError, match="No locus has two fragments"):
        library.count(bam, regions=pd.DataFrame({"chrom": ["chr1"], "start": 2900, "end": 3000}))


def test_deep_amplicons_outgrow_the_narrow_layers(library):
    at = library.cpgs("chr1")[5]
    line = f"r 0 chr1 {at + 1} 60 2M * 0 0 CG * XG:Z:CT HP:i:1".replace(" ", "\t")
    header = pysam.AlignmentHeader.from_references(["chr1"], [LENGTH])
    bam = library.save([pysam.AlignedSegment.fromstring(line, header)] * 70_000, "deep")
    loci = library.count(bam, tile_cpgs=1)
    assert (loci.layers["ref_100"].item(), loci.layers["ref_sum"].item()) == (70_000, 7_000_000)


def test_snrpn_is_imprinted_in_real_bisulfite_reads(real_reads):
    bam, fasta = real_reads("snrpn/PrEC.SNRPN.bam")
    loci = io.count_allelic_methylation({"PrEC": bam}, bam.with_suffix(".vcf.gz"), fasta=fasta)
    results = AllelicMethylation().fit(loci).results_
    assert results["asm"].sum() >= 3
    assert results.loc["chr15:25200902", "ref_level"] < 0.05
    assert results.loc["chr15:25200902", "alt_level"] > 0.9


def test_real_haplotypes_have_the_levels_that_modbam2bed_gives(real_reads):
    bam, fasta = real_reads("ont/hap.bam")
    options = {"fasta": fasta, "min_probability": 0.66}  # as theirs
    calls = io.read_allelic_calls(bam, "chr1:15000-25000", **options)
    for number in (1, 2):
        theirs = pd.read_table(bam.with_suffix(f".modbam2bed.hp{number}.bed"), header=None)
        theirs = theirs.groupby(theirs[1] + (theirs[5] == "+"))[[11, 12]].sum()
        own = calls[calls["allele"] == f"haplotype {number}"].groupby("pos")["methylated"].mean()
        assert own.corr(theirs[12] / theirs.sum(axis=1)) > 0.98

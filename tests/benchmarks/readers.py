"""Every reader, counter and writer, on one thread, as the sites and as the samples grow.

Each is held against a floor that is measured in the same run: pyarrow's parse of the files that it
reads or writes, htslib's count of a BAM's reads, or a copy of the AnnData that it is given.
"""

import ctypes
import gc
import os
from collections.abc import Callable
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import inputs
import libraries
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pysam
from measure import measure
from pyarrow import csv

from skmeth import datasets, io

SMALL, SITES, SAMPLES, GROWTH = 2000, 100_000, 4, 10
REPEATS = 2  # the first also pays for imports, and for memory that the machine has not yet used
READ_LENGTH = 36  # of the reads that are simulated to find mapping bias


class Case(NamedTuple):
    call: Callable
    floor: Callable


class Study:
    """The inputs of one size. Each is made when it is first asked for."""

    def __init__(self, folder, n_sites, n_samples):
        self.folder = Path(folder, f"{n_sites}x{n_samples}")
        self.folder.mkdir()
        self.n_sites, self.n_samples = n_sites, n_samples
        self.rng = np.random.default_rng(7)

    def save(self, name, columns):
        return inputs.write_tsv(columns, self.folder / name, header=True)

    def by_sample(self, paths):
        """Files take long to make, so samples share them."""
        return dict(zip(self.snps.obs_names, cycle(paths)))

    @cached_property
    def snps(self):
        snps, _ = datasets.simulate_asm(self.n_sites, self.n_samples, random_state=7)
        ref = self.rng.integers(4, size=self.n_sites)
        snps.var["ref"] = pd.Categorical.from_codes(ref, list("ACGT"))
        snps.var["alt"] = pd.Categorical.from_codes((ref + 1) % 4, list("ACGT"))
        snps.var["p_asm"] = self.rng.random(self.n_sites)
        return snps

    @cached_property
    def cpgs(self):
        return datasets.simulate_rrbs(self.n_sites, self.n_samples, 20, random_state=7)[0]

    @cached_property
    def allele_table(self):
        snps = self.snps
        fields = {"total": snps.X, "alt_count": snps.layers["alt"]}
        columns = inputs.long_table(snps, **fields, genotype=snps.layers["genotype"])
        return self.save("alleles.tsv", columns)

    @cached_property
    def gatk_files(self):
        """As from ASEReadCounter: each has its sample's heterozygous SNPs."""
        paths = []
        for j in range(SAMPLES):
            own = self.snps[j, self.snps.layers["genotype"][j] == 1]
            names = {"chrom": "contig", "pos": "position", "ref": "refAllele", "alt": "altAllele"}
            columns = {name: own.var[key].to_numpy() for key, name in names.items()}
            alt = own.layers["alt"][0]
            paths.append(
                self.save(f"{j}.table", columns | {"refCount": own.X[0] - alt, "altCount": alt})
            )
        return paths

    @cached_property
    def genotype_table(self):
        columns = {key: self.snps.var[key].to_numpy() for key in ("chrom", "pos", "ref", "alt")}
        calls = zip(self.snps.obs_names, self.snps.layers["genotype"], strict=True)
        return self.save("genotypes.tsv", columns | {name: _calls(each) for name, each in calls})

    @cached_property
    def vcf(self):
        var = self.snps.var
        columns = {"#CHROM": var["chrom"].to_numpy(), "POS": var["pos"].to_numpy()}
        columns["ID"] = _joined("rs", np.arange(len(var)))
        columns |= {"REF": var["ref"].to_numpy(), "ALT": var["alt"].to_numpy()}
        fixed = {"QUAL": "50", "FILTER": "PASS", "INFO": ".", "FORMAT": "GT:AD:DP"}
        columns |= {key: pa.repeat(text, len(var)) for key, text in fixed.items()}
        for j, name in enumerate(self.snps.obs_names):
            total, alt = self.snps.X[j], self.snps.layers["alt"][j]
            genotype = _calls(self.snps.layers["genotype"][j])
            columns[name] = _joined(genotype, ":", total - alt, ",", alt, ":", total)
        formats = (
            "GT,Number=1,Type=String",
            "AD,Number=R,Type=Integer",
            "DP,Number=1,Type=Integer",
        )
        lines = ["##fileformat=VCFv4.2"]
        lines += [f"##contig=<ID={name}>" for name in var["chrom"].unique()]
        lines += [f'##FORMAT=<ID={each},Description="">' for each in formats]
        path = self.save("calls.vcf", columns)
        path.write_bytes("\n".join([*lines, ""]).encode() + path.read_bytes())
        return path

    @cached_property
    def tag_table(self):
        tags, _ = datasets.simulate_methylseq(
            self.n_sites // 2, self.n_samples, sites_per_region=2, random_state=7
        )
        columns = inputs.long_table(tags, hpaii=tags.X, mspi=tags.var["mspi"].to_numpy())
        return self.save("tags.tsv", columns)

    @cached_property
    def bisulfite_table(self):
        columns = {key: self.cpgs.var[key].to_numpy() for key in ("chrom", "pos")}
        for j, name in enumerate(self.cpgs.obs_names):
            columns |= {f"{name}.meth": self.cpgs.layers["mc"][j], f"{name}.total": self.cpgs.X[j]}
        return self.save("cpgs.tsv", columns)

    @cached_property
    def coverage_files(self):
        return inputs.coverage_files(self.folder, self.n_sites, SAMPLES, suffix="")

    @cached_property
    def genome(self):
        return libraries.genome(self.folder, 15 * self.n_sites, self.rng, cpg_share=0.03)

    @cached_property
    def bam(self):
        """RRBS, which is a digest as well, with a read for every two sites."""
        fragments = libraries.digested(self.genome, self.n_sites // 4, self.rng)
        return libraries.bisulfite(self.folder / "reads.bam", self.genome, fragments, self.rng)

    @cached_property
    def genome_snps(self):
        """One in about two kilobases, and all are A to T, which conversion leaves apart."""
        pos = np.flatnonzero(self.genome.bases == libraries.A)[::500] + 1
        snps = pd.DataFrame({"chrom": "chr1", "pos": pos, "ref": "A", "alt": "T"})
        return io.read_genotypes(snps.assign(**dict.fromkeys(self.snps.obs_names, 1)))

    @cached_property
    def simulated_reads(self):
        """Those of write_allele_reads, each aligned to where it came from."""
        pos = self.genome_snps.var["pos"].to_numpy()
        grid = np.meshgrid(pos, ["ref", "alt"], np.arange(READ_LENGTH), ["+", "-"], indexing="ij")
        pos, allele, start, strand = (each.ravel() for each in grid)
        columns = {"name": _joined("chr1:", pos, ":", allele, ":", start, ":", strand)}
        columns |= {"flag": 16 * (strand == "-"), "chrom": pa.repeat("chr1", len(pos))}
        columns["pos"] = np.maximum(pos + start + 1 - READ_LENGTH, 1)
        rest = ("60", f"{READ_LENGTH}M", "*", "0", "0", "A" * READ_LENGTH, "*")
        columns |= {str(i): pa.repeat(text, len(pos)) for i, text in enumerate(rest)}
        sam = inputs.write_tsv(columns, self.folder / "simulated.sam")
        header = f"@SQ\tSN:chr1\tLN:{len(self.genome.bases)}\n"
        sam.write_bytes(header.encode() + sam.read_bytes())
        pysam.view("-b", "-o", str(sam.with_suffix(".bam")), str(sam), catch_stdout=False)
        return sam.with_suffix(".bam")


def _joined(*parts):
    texts = [part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*texts, "")


def _calls(copies):
    return pa.array(["./.", "0/0", "0/1", "1/1"]).take(copies + 1)


def _parse(*paths):
    for path in paths:
        with pa.input_stream(path) as stream:
            preamble = stream.read(2**16).count(b"##")
        reading = csv.ReadOptions(use_threads=False, skip_rows=preamble)
        csv.read_csv(path, reading, csv.ParseOptions(delimiter="\t"))


def _count_reads(*paths):
    for path in paths:
        pysam.view("-c", os.fspath(path))


def _reading(reader, path, **options):
    return Case(partial(reader, path, **options), partial(_parse, path))


def _reading_each(reader, study, paths, **options):
    named = study.by_sample(paths)
    return Case(partial(reader, named, **options), partial(_parse, *named.values()))


def _counting(counter, study, *arguments, **options):
    bams = study.by_sample([study.bam])
    call = partial(counter, bams, *arguments, fasta=study.genome.fasta, n_jobs=1, **options)
    return Case(call, partial(_count_reads, *bams.values()))


def _writing(writer, path, *arguments, **options):
    return Case(partial(writer, *arguments, path=path, **options), partial(_parse, path))


def _joining(adata):
    """Batches of two samples, each with a random nine tenths of the sites."""
    rng = np.random.default_rng(7)
    batches = [
        adata[j : j + 2, rng.random(adata.n_vars) < 0.9].copy() for j in range(0, adata.n_obs, 2)
    ]
    return Case(partial(io.concat, batches), lambda: [batch.copy() for batch in batches])


def _masking_cnvs(study):
    snps = study.snps
    rows = study.rng.integers(snps.n_vars, size=100 * snps.n_obs)
    cnvs = snps.var.iloc[rows][["chrom", "pos"]].rename(columns={"pos": "start"})
    cnvs = cnvs.assign(end=cnvs["start"] + 10_000, sample=np.repeat(snps.obs_names, 100))
    return Case(partial(io.mask_cnvs, snps, cnvs.reset_index(drop=True)), snps.copy)


def _reading_a_locus(study):
    with pysam.AlignmentFile(study.bam) as reads:
        covered = (study.genome_snps.var["pos"] - 1).map(lambda at: reads.count("chr1", at, at + 1))
    locus, bam = covered.idxmax(), {study.snps.obs_names[0]: study.bam}
    call = partial(io.read_allelic_calls, bam, locus, study.genome_snps, fasta=study.genome.fasta)
    return Case(call, partial(_count_reads, study.bam))


def _writing_a_bigwig(study):
    sizes = dict.fromkeys(study.snps.var["chrom"].unique(), 2**32 - 1)
    io.write_bedgraph(study.snps, study.folder / "same.bg", var="p_asm")
    call = partial(io.write_bigwig, study.snps, study.folder / "out.bw", sizes, var="p_asm")
    return Case(call, partial(_parse, study.folder / "same.bg"))


def _writing_a_reference(study):
    fasta, path = study.genome.fasta, study.folder / "masked.fa"
    return _writing(io.write_masked_reference, path, fasta, study.genome_snps)


def _writing_reads(study):
    fasta, path = study.genome.fasta, study.folder / "reads.fq"
    return _writing(io.write_allele_reads, path, fasta, study.genome_snps, read_length=READ_LENGTH)


CASES = {
    "read_allele_counts, long": lambda s: _reading(io.read_allele_counts, s.allele_table),
    "read_allele_counts, a file each": lambda s: _reading_each(
        io.read_allele_counts, s, s.gatk_files, genotypes="heterozygous"
    ),
    "read_allele_counts, VCF": lambda s: _reading(io.read_allele_counts, s.vcf),
    "read_genotypes, long": lambda s: _reading(io.read_genotypes, s.allele_table),
    "read_genotypes, wide": lambda s: _reading(io.read_genotypes, s.genotype_table),
    "read_genotypes, VCF": lambda s: _reading(io.read_genotypes, s.vcf),
    "read_tag_counts, long": lambda s: _reading(io.read_tag_counts, s.tag_table),
    "read_bisulfite_table, wide": lambda s: _reading(io.read_bisulfite_table, s.bisulfite_table),
    "read_bisulfite": lambda s: _reading_each(io.read_bisulfite, s, s.coverage_files, n_jobs=1),
    "read_bisulfite(store=)": lambda s: _reading_each(
        io.read_bisulfite, s, s.coverage_files, store=s.folder / "calls.zarr", n_jobs=1
    ),
    "concat, SNPs": lambda s: _joining(s.snps),
    "concat, CpGs": lambda s: _joining(s.cpgs),
    "drop_discordant": lambda s: Case(partial(io.drop_discordant, s.snps, s.snps), s.snps.copy),
    "mask_cnvs": _masking_cnvs,
    "count_alleles": lambda s: _counting(io.count_alleles, s, s.genome_snps),
    "count_tags": lambda s: _counting(io.count_tags, s, None),
    "count_methylation": lambda s: _counting(io.count_methylation, s),
    "count_allelic_methylation": lambda s: _counting(
        io.count_allelic_methylation, s, s.genome_snps
    ),
    "read_allelic_calls": _reading_a_locus,
    "write_masked_reference": _writing_a_reference,
    "write_allele_reads": _writing_reads,
    "flag_mapping_bias": lambda s: Case(
        partial(io.flag_mapping_bias, s.genome_snps, s.simulated_reads),
        partial(_count_reads, s.simulated_reads),
    ),
    "write_bed": lambda s: _writing(io.write_bed, s.folder / "out.bed", s.snps, score="p_asm"),
    "write_bed, BGZF": lambda s: _writing(io.write_bed, s.folder / "out.bed.gz", s.snps),
    "write_bedgraph": lambda s: _writing(io.write_bedgraph, s.folder / "o.bg", s.snps, var="p_asm"),
    "write_bigwig": _writing_a_bigwig,
    "write_zarr": lambda s: Case(partial(io.write_zarr, s.cpgs, s.folder / "o.zarr"), s.cpgs.copy),
}


def _afresh(call):
    """Without the memory that earlier calls freed, which would hide what this one needs."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # which only glibc has
        trim(0)
    return measure(call)._replace(result=None)


def _best(call):
    return min((_afresh(call) for _ in range(REPEATS)), key=lambda each: each.seconds)


def readers():
    sizes = (SMALL, SAMPLES), (SITES, SAMPLES), (GROWTH * SITES, SAMPLES), (SITES, GROWTH * SAMPLES)
    with TemporaryDirectory() as folder:
        studies = [Study(folder, *size) for size in sizes]
        for label, make in CASES.items():
            small, base, long, wide = map(make, studies)
            gc.freeze()  # so that _afresh need not search all that is kept
            quickest, usual = _best(small.call).seconds, _best(base.call).seconds
            large = _best(long.call)
            yield {
                "call": label,
                f"{SMALL:,} x {SAMPLES}, s": quickest,
                f"{SITES:,} x {SAMPLES}, s": usual,
                "10 x sites": large.seconds / usual,
                "10 x samples": _afresh(wide.call).seconds / usual,
                f"{GROWTH * SITES:,} x {SAMPLES}, s": large.seconds,
                "added MB": large.added_mb,
                "over the floor": large.seconds / _best(long.floor).seconds,
            }


TABLES = [readers]

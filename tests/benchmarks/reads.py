"""count_methylation against the time that samtools takes only to read the same BAM."""

import resource
import shutil
import time
import timeit
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import libraries
import numpy as np
from measure import DATA, command_seconds, isolated, measure

from skmeth import io

REPEATS = 3
REAL = {
    "WGBS, Bismark": ("bismark-colon/CRC1_chr19_trim.bam", "ref.from_md.fa.gz"),
    "WGBS, bwa-meth": ("snrpn/PrEC.SNRPN.bam", "ref.from_md.fa.gz"),
    "EM-seq, BISCUIT": ("biscuit-emseq/NA12878.EMSEQ.GAPDH.bam", "ref.from_md.fa.gz"),
    "nanopore, calls at CpGs": ("ont/dna_5mCG_5hmCG_mm_chr22.bam", None),
    "nanopore, calls at every C": ("ont/dna_5mC_5hmC_mm_chr22.bam", None),
    "HiFi": ("hifi/example-hifi.bam", None),
}


def bisulfite(folder, rng, scale):
    reference = libraries.genome(folder, 15_000_000, rng)
    fragments = libraries.sheared(reference, int(scale * 1_500_000), rng)
    return libraries.bisulfite(folder / "x.bam", reference, fragments, rng, repaired=2), reference


def rrbs(folder, rng, scale):
    reference = libraries.genome(folder, 15_000_000, rng, cpg_share=0.03)
    fragments = libraries.digested(reference, int(scale * 2_000_000), rng)
    return libraries.bisulfite(folder / "x.bam", reference, fragments, rng, repaired=2), reference


def nanopore(folder, rng, scale):
    reference = libraries.genome(folder, 7_000_000, rng)
    options = {"codes": "hm", "indel_every": 60}
    bam = libraries.long_reads(folder / "x.bam", reference, int(scale * 13_000), rng, **options)
    return bam, reference


def hifi(folder, rng, scale):
    reference = libraries.genome(folder, 7_000_000, rng)
    bam = libraries.long_reads(folder / "x.bam", reference, int(scale * 9000), rng, length=15_000)
    return bam, reference


def cpu_seconds(func, *args, **kwargs):
    """The least of a few runs, of this process and those that it starts."""

    def used():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def once():
        before = used()
        func(*args, **kwargs)
        return used() - before

    return min(once() for _ in range(REPEATS))


def against(library, bam, fasta):
    """A row of the table. Only an idle machine shows what a second core gives."""
    ours = cpu_seconds(io.count_methylation, bam, fasta, n_jobs=1)
    theirs = cpu_seconds(command_seconds, "samtools", "view", "-c", bam)
    one, two = (
        min(timeit.repeat(partial(io.count_methylation, bam, fasta, n_jobs=n), number=1))
        for n in (1, 2)
    )
    return {
        "Library": library,
        "MB": round(bam.stat().st_size / 1e6),
        "CPU seconds": ours,
        "samtools view -c": theirs,
        "Ratio": ours / theirs,
        "Time on two cores / one": two / one,
    }


def against_samtools():
    if not shutil.which("samtools"):
        return
    for library in (bisulfite, rrbs, nanopore, hifi):
        with TemporaryDirectory() as folder:
            bam, reference = library(Path(folder), np.random.default_rng(0), 1)
            yield against(f"{library.__name__}, simulated", bam, reference.fasta)
    for library, (name, fasta) in REAL.items() if DATA else ():
        with TemporaryDirectory() as folder:
            bam = DATA / "reads" / name
            fasta = fasta and bam.with_name(fasta)
            yield against(library, *libraries.repeated(Path(folder, "x.bam"), bam, fasta, 110))


def _peak_mb(bam, fasta):
    return measure(io.count_methylation, bam, fasta, n_jobs=1).peak_mb


def memory_by_depth():
    for scale in (0.5, 4):
        with TemporaryDirectory() as folder:
            bam, reference = nanopore(Path(folder), np.random.default_rng(0), scale)
            peak = isolated(_peak_mb, bam, reference.fasta)
            yield {"BAM, MB": round(bam.stat().st_size / 1e6), "Peak of the process, MB": peak}


TABLES = [against_samtools, memory_by_depth]

"""count_methylation against the time that samtools takes only to read the same BAM."""

import resource
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import libraries
import numpy as np
from measure import command_seconds, isolated, measure

from skmeth import io

REPEATS = 3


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


def against_samtools():
    if not shutil.which("samtools"):
        return
    for library in (bisulfite, rrbs, nanopore, hifi):
        with TemporaryDirectory() as folder:
            bam, reference = library(Path(folder), np.random.default_rng(0), 1)
            files = bam, reference.fasta
            ours = cpu_seconds(io.count_methylation, *files, n_jobs=1)
            theirs = cpu_seconds(command_seconds, "samtools", "view", "-c", bam)
            one, two = (
                min(measure(io.count_methylation, *files, n_jobs=n).seconds for _ in range(REPEATS))
                for n in (1, 2)
            )
            yield {
                "Library": library.__name__,
                "MB": round(bam.stat().st_size / 1e6),
                "CPU seconds": ours,
                "samtools view -c": theirs,
                "Ratio": ours / theirs,
                "Time on two cores / one": two / one,
            }


def _peak_mb(bam, fasta):
    return measure(io.count_methylation, bam, fasta, n_jobs=1).peak_mb


def memory_by_depth():
    for scale in (0.5, 4):
        with TemporaryDirectory() as folder:
            bam, reference = nanopore(Path(folder), np.random.default_rng(0), scale)
            peak = isolated(_peak_mb, bam, reference.fasta)
            yield {"BAM, MB": round(bam.stat().st_size / 1e6), "Peak of the process, MB": peak}


TABLES = [against_samtools, memory_by_depth]

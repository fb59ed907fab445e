"""skmeth beside other tools, on the same inputs in the same run."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import inputs
import numpy as np
import pandas as pd
from measure import DATA, command_seconds, has_r, isolated, measure, run_r

import skmeth
from skmeth import datasets, io


def row(task, ours, peer, theirs, note=""):
    return {
        "task": task,
        "skmeth s": ours,
        "peer": peer,
        "peer s": theirs,
        "ratio": theirs / ours,
        "note": note,
    }


def warm(func, small, large):
    """Measure a call on the large input, once the small one has loaded the compiled code."""
    func(small)
    return measure(func, large)


def flexmix():
    if not has_r("flexmix"):
        return
    counts = datasets.simulate_hu2013(250_000, random_state=7)[0].X
    with TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "counts.txt"), counts.ravel(), "%d")
        theirs = min(run_r("flexmix", folder))
        reached = float(Path(folder, "log_likelihood.txt").read_text())
    for mixture in (
        skmeth.PoissonMixture(model="published"),
        skmeth.NBMixture(model="published"),
        skmeth.NBMixture(),
    ):
        ours = warm(mixture.fit, counts[:, :100], counts).seconds
        note = f"log-likelihood {mixture.score(counts) * counts.size - reached:+.3f}"
        yield row(f"{mixture}, 1,000,000 counts", ours, "flexmix, Poisson", theirs, note)


def wasp2():
    if not shutil.which("wasp2-analyze"):
        return
    snps, _ = datasets.simulate_asm(200_000, random_state=7)
    ours = warm(lambda x: skmeth.ASMScreener().fit(x).predict(x), snps[:, :100], snps).seconds
    table = pd.DataFrame(
        inputs.long_table(snps, ref_count=snps.X - snps.layers["alt"], alt_count=snps.layers["alt"])
    )
    table = table[snps.layers["genotype"].ravel() == 1].sort_values("pos").drop(columns="sample")
    table.insert(2, "ref", "A")
    table.insert(3, "alt", "C")
    with TemporaryDirectory() as folder:
        path = Path(folder, "counts.tsv")
        table.assign(other_count=0).to_csv(path, sep="\t", index=False)
        theirs = command_seconds(
            "wasp2-analyze", "find-imbalance", path, "-o", Path(folder, "out.tsv")
        )
    yield row(
        "ASMScreener, 200,000 SNPs x 4",
        ours,
        "WASP2",
        theirs,
        "WASP2 on the heterozygotes, with its start-up",
    )


def _paper_sized(model):
    tags, _ = datasets.simulate_methylseq(90_000, 15, depth_sd=0.5, random_state=7)
    del tags.obs["size_factor"]
    quantifier = skmeth.BayesMethylSeq(model)
    return warm(lambda x: skmeth.annotate(quantifier.fit(x), x).shape, tags[:1, :500], tags)


def jags():
    if not has_r("rjags"):
        return
    tags, _ = datasets.simulate_methylseq(300, 1, depth_sd=0.5, random_state=7)
    with TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).parents[1] / "reference/hierarchy.bug", folder)
        tags.var.assign(hpaii=tags.X[0]).to_csv(Path(folder, "tags.csv"))
        theirs = run_r("jags", folder)[0] / 300 * 90_000 * 15
    for model in ("published", "empirical"):
        ours = isolated(_paper_sized, model)
        note = f"JAGS scaled up from 300 regions; skmeth peaks at {ours.peak_mb:.0f} MB"
        yield row(
            f"BayesMethylSeq, {model}, 90,000 regions x 15", ours.seconds, "JAGS", theirs, note
        )


def bsmooth():
    if not (DATA and has_r("bsseq")):
        return
    kept, rest = inputs.thinned(
        inputs.real_bisulfite("wgbs-imr90-chr22"), 5, np.random.default_rng(7)
    )
    ours = warm(skmeth.RRBSQuantifier().fit_transform, kept[:, :100], kept)
    with TemporaryDirectory() as folder:
        inputs.write_for_bsseq(kept, Path(folder))
        for setting, theirs in zip(("default", "narrow"), run_r("bsmooth", folder), strict=True):
            levels = pd.read_csv(Path(folder, f"{setting}.csv")).T
            share = inputs.held_out_error(ours.result, kept, rest) / inputs.held_out_error(
                levels, kept, rest
            )
            yield row(
                "RRBSQuantifier, IMR90 chr22",
                ours.seconds,
                f"BSmooth, {setting}",
                theirs,
                f"{share:.2f} of its error",
            )


def dss():
    if not has_r("DSS"):
        return
    cpgs, _ = datasets.simulate_groups(500_000, (8, 8), random_state=7)
    ours = warm(
        lambda x: skmeth.DifferentialMethylation().fit(x, x.obs["group"]), cpgs[:, :100], cpgs
    )
    with TemporaryDirectory() as folder:
        inputs.write_for_bsseq(cpgs, Path(folder))
        cpgs.obs.to_csv(Path(folder, "design.csv"), index=False)
        for name, theirs in zip(
            ("DMLtest.multiFactor", "DMLtest"), run_r("dss", folder), strict=True
        ):
            yield row("DifferentialMethylation, 500,000 x 16", ours.seconds, f"DSS {name}", theirs)


def dss_regions():
    if not has_r("DSS"):
        return
    for n_sites, size in ((30_000, 3), (500_000, 3), (200_000, 8)):
        cpgs, _ = datasets.simulate_regions(n_sites, (size, size), random_state=7)
        ours = warm(
            lambda x: skmeth.DifferentialRegions().fit(x, x.obs["group"]), cpgs[:, :500], cpgs
        )
        with TemporaryDirectory() as folder:
            inputs.write_for_bsseq(cpgs, Path(folder))
            cpgs.obs.to_csv(Path(folder, "design.csv"), index=False)
            theirs = run_r("dss_regions", folder)[0]
        task = f"DifferentialRegions, {n_sites:,} x {2 * size}"
        yield row(task, ours.seconds, "DSS smoothed DMLtest and callDMR", theirs)


def _read(paths):
    io.read_bisulfite(inputs.coverage_files(Path(paths[0]).parent / "small", 100, 1))
    ours = measure(io.read_bisulfite, paths)
    return ours._replace(
        result=(2 * ours.result.X.nbytes + ours.result.var.memory_usage(deep=True).sum()) / 1e6
    )


def read_bismark():
    if not has_r("bsseq"):
        return
    with TemporaryDirectory() as folder:
        Path(folder, "small").mkdir()
        ours = isolated(_read, inputs.coverage_files(Path(folder), 2_400_000))
        theirs = run_r("read_bismark", folder)[0]
    note = f"peak {ours.added_mb:.0f} MB above start, for a result of {ours.result:.0f} MB"
    yield row(
        "read_bisulfite, 4 x 2.4 million rows", ours.seconds, "bsseq read.bismark", theirs, note
    )


def bcftools():
    if not shutil.which("bcftools"):
        return
    with TemporaryDirectory() as folder:
        bams, variants, fasta = inputs.alignments(Path(folder), 2_000_000)
        targets = inputs.write_tsv(
            variants[["chrom", "pos"]].to_dict("series"), Path(folder, "snps.tsv")
        )
        options = "-B", "-a", "AD", "-f", fasta, "-T", targets, "-Ou", "-o", Path(folder, "out.bcf")
        theirs = command_seconds("bcftools", "mpileup", *options, *bams)
        ours = warm(
            lambda x: io.count_alleles(x, variants, heterozygous=True), bams[0], bams
        ).seconds
    yield row(
        "count_alleles, 4 x 2 million reads",
        ours,
        "bcftools mpileup -B",
        theirs,
        "skmeth on all cores",
    )


TABLES = [flexmix, wasp2, jags, bsmooth, dss, dss_regions, read_bismark, bcftools]

"""Every public method and reader, small and large, dense, sparse and lazy."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import inputs
from measure import command_seconds, isolated, measure
from scipy import sparse
from sklearn.base import clone

import skmeth
from skmeth import datasets, io

SIZES = (12_000, 1_000_000)
METHODS = (
    "transform",
    "predict",
    "predict_proba",
    "predict_interval",
    "decision_function",
    "score",
)


def snps(n):
    return datasets.simulate_asm(n, 4, random_state=7)[0]


def tags(n):
    counts, _ = datasets.simulate_methylseq(
        n // 2, 4, sites_per_region=2, depth_sd=0.5, random_state=7
    )
    del counts.obs["size_factor"]
    return counts


def cpgs(n):
    return datasets.simulate_groups(n, (2, 2), 10, random_state=7)[0]


def stretches(n):
    return datasets.simulate_regions(n, (2, 2), random_state=7)[0]


def loci(n):
    return datasets.simulate_allelic_methylation(n, 4, 6, random_state=7)[0]


def windows(n):
    return anndata.AnnData(cpgs(n).X)


ESTIMATORS = [
    (skmeth.PoissonMixture(), snps),
    (skmeth.NBMixture(), snps),
    (skmeth.SiteFilter(), snps),
    (skmeth.DepthMask(), cpgs),
    (skmeth.ContigFilter(), cpgs),
    (skmeth.ASMScreener(), snps),
    (skmeth.ASMScreener("published"), snps),
    (skmeth.AllelicMethylation(), loci),
    (skmeth.TPEQuantifier(), tags),
    (skmeth.BinaryQuantifier(), tags),
    (skmeth.BayesMethylSeq(), tags),
    (skmeth.BayesMethylSeq("cohort"), tags),
    (skmeth.BayesMethylSeq("published"), tags),
    (skmeth.RRBSQuantifier(), cpgs),
    (skmeth.RRBSQuantifier("cohort"), cpgs),
    (skmeth.RRBSQuantifier("published"), cpgs),
    (skmeth.MethylationPCA(), cpgs),
    (skmeth.DifferentialMethylation(), cpgs),
    (skmeth.DifferentialMethylation(reads_mean="methylated"), windows),
    (skmeth.DifferentialRegions(), stretches),
]


def _stored(adata, storage, folder):
    if storage == "sparse":
        adata.X = sparse.csr_matrix(adata.X)
        adata.layers = {key: sparse.csr_matrix(m) for key, m in adata.layers.items() if key}
    elif storage == "lazy":
        adata.write_zarr(Path(folder, "counts.zarr"))
        return anndata.experimental.read_lazy(Path(folder, "counts.zarr"))
    return adata


def _time_methods(estimator, adata, folder):
    def annotate():
        result = skmeth.annotate(estimator, adata)
        if hasattr(adata.X, "dask"):  # lazy work is done when it is written
            io.write_zarr(result, Path(folder, "result.zarr"))

    calls = {"fit": partial(estimator.fit, adata, [0, 0, 1, 1]), "annotate": annotate}
    calls |= {
        name: partial(getattr(estimator, name), adata)
        for name in METHODS
        if hasattr(estimator, name)
    }
    times = {name: measure(call)._replace(result=None) for name, call in calls.items()}
    return {"peak MB": max(m.peak_mb for m in times.values())} | {
        k: m.seconds for k, m in times.items()
    }


def _estimator_rows(estimator, make):
    with TemporaryDirectory() as folder:
        _time_methods(clone(estimator), _stored(make(500), "lazy", folder), folder)
        return [
            {"estimator": repr(estimator), "sites x 4": n, "storage": storage}
            | _time_methods(estimator, _stored(make(n), storage, folder), folder)
            for n in SIZES
            for storage in ("dense", "sparse", "lazy")
        ]


def estimators():
    for estimator, make in ESTIMATORS:
        yield from isolated(_estimator_rows, estimator, make)


def readers():
    for n in SIZES:
        with TemporaryDirectory() as name:
            folder, alleles, digest = Path(name), snps(n), tags(n)
            counts = inputs.long_table(
                alleles,
                total=alleles.X,
                alt_count=alleles.layers["alt"],
                genotype=alleles.layers["genotype"],
            )
            table = inputs.write_tsv(counts, folder / "alleles.tsv", header=True)
            counts = inputs.long_table(digest, hpaii=digest.X, mspi=digest.var["mspi"].to_numpy())
            tag_table = inputs.write_tsv(counts, folder / "tags.tsv", header=True)
            files, (bams, variants, fasta) = (
                inputs.coverage_files(folder, n),
                inputs.alignments(folder, n),
            )
            calls = {
                "read_allele_counts": partial(io.read_allele_counts, table),
                "read_genotypes": partial(io.read_genotypes, table),
                "read_tag_counts": partial(io.read_tag_counts, tag_table),
                "read_bisulfite": partial(io.read_bisulfite, files),
                "read_bisulfite(store=)": partial(
                    io.read_bisulfite, files, store=folder / "s.zarr"
                ),
                "count_alleles": partial(io.count_alleles, bams, variants, heterozygous=True),
                "count_tags": partial(io.count_tags, bams[1:], bams[0], fasta),
                "write_bed": partial(io.write_bed, alleles, folder / "out.bed"),
                "write_bedgraph": partial(io.write_bedgraph, alleles, folder / "out.bg", var="pos"),
            }
            for label, call in calls.items():
                found = measure(call)
                yield {
                    "call": label,
                    "rows or reads x 4": n,
                    "seconds": found.seconds,
                    "added MB": found.added_mb,
                }


def first_call():
    fit = "import skmeth; skmeth.{}().fit(skmeth.datasets.simulate_{}(500)[0])".format
    programs = {
        "import sklearn.pipeline, anndata": "import sklearn.pipeline, anndata",
        "import skmeth, fit NBMixture": fit("NBMixture", "asm"),
        "import skmeth, fit ASMScreener": fit("ASMScreener", "asm"),
        "import skmeth, fit BayesMethylSeq": fit("BayesMethylSeq", "methylseq"),
        "import skmeth, fit RRBSQuantifier": fit("RRBSQuantifier", "rrbs"),
    }
    for label, program in programs.items():
        yield {
            "new process": label,
            "seconds": min(command_seconds(sys.executable, "-c", program) for _ in range(3)),
        }


TABLES = [estimators, readers, first_call]

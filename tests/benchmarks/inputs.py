"""Files and real data for the benchmarks."""

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from measure import DATA
from pyarrow import csv

from skmeth import datasets


def write_tsv(columns, path, header=False):
    with pa.output_stream(str(path)) as out:
        if header:
            out.write(("\t".join(columns) + "\n").encode())
        options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        csv.write_csv(pa.table(columns), out, options)
    return path


def coverage_files(folder, n_rows, n_files=4, suffix=".gz"):
    """Bismark coverage files, each with a random nine tenths of the sites."""
    cpgs, _ = datasets.simulate_rrbs(int(n_rows / 0.9), n_files, 20, random_state=7)
    rng, paths = np.random.default_rng(7), []
    for j in range(n_files):
        rows = np.sort(rng.choice(np.flatnonzero(cpgs.X[j]), n_rows, replace=False))
        total, mc, pos = (
            cpgs.X[j, rows],
            cpgs.layers["mc"][j, rows],
            cpgs.var["pos"].to_numpy()[rows],
        )
        chrom, pos = np.char.add("chr", (1 + pos // 10**8).astype(str)), 1 + pos % 10**8
        columns = dict(
            zip("abcdef", (chrom, pos, pos, 100 * mc / total, mc, total - mc), strict=True)
        )
        paths.append(write_tsv(columns, folder / f"sample{j}.bismark.cov{suffix}"))
    return paths


def alignments(folder, n_reads, n_files=4, length=100):
    """Paired reads at tenfold coverage of a random genome, with a SNP in each kilobase."""
    import pysam

    rng, size, bases = (
        np.random.default_rng(7),
        n_reads * length // 10,
        np.array(list(b"ACGT"), "u1"),
    )
    genome, snps = rng.integers(4, size=size, dtype="u1"), np.arange(500, size, 1000)
    (folder / "genome.fa").write_bytes(b">chr1\n" + bases[genome].tobytes() + b"\n")
    pysam.faidx(str(folder / "genome.fa"))
    other = genome.copy()
    other[snps] = (genome[snps] + 1) % 4
    variants = pd.DataFrame({"chrom": "chr1", "pos": snps + 1})
    variants["ref"], variants["alt"] = (
        bases[g[snps]].view("S1").astype(str) for g in (genome, other)
    )
    haplotypes = np.lib.stride_tricks.sliding_window_view(bases[[genome, other]], length, axis=1)

    def text(letters):
        return pa.array(np.ascontiguousarray(letters).view(f"S{length}")[:, 0]).cast(pa.string())

    paths = [folder / f"sample{j}.bam" for j in range(n_files)]
    for path in paths:
        first = rng.integers(0, size - 500, n_reads // 2)
        starts = np.column_stack([first, first + rng.integers(50, 300, len(first))])
        pair, span = np.arange(n_reads) // 2, np.diff(starts) + length
        sam = {
            "name": pair,
            "flag": np.tile([99, 147], len(first)),
            "chrom": pa.repeat("chr1", n_reads),
            "pos": starts.ravel() + 1,
            "mapq": np.full(n_reads, 60),
            "cigar": pa.repeat(f"{length}M", n_reads),
            "mate": pa.repeat("=", n_reads),
            "mate_pos": starts[:, ::-1].ravel() + 1,
            "span": (span * [1, -1]).ravel(),
            "sequence": text(haplotypes[pair % 2, starts.ravel()]),
            "quality": text(rng.integers(60, 74, (n_reads, length), dtype="u1")),
        }
        body = write_tsv(sam, folder / "body.sam").read_bytes()
        (folder / "reads.sam").write_bytes(f"@SQ\tSN:chr1\tLN:{size}\n".encode() + body)
        pysam.sort("-@2", "-o", str(path), str(folder / "reads.sam"))
        pysam.index(str(path))
    return paths, variants, folder / "genome.fa"


def long_table(adata, **fields):
    """One row for each sample and site."""
    var = {key: np.tile(adata.var[key], adata.n_obs) for key in ("chrom", "pos")}
    values = {key: np.broadcast_to(matrix, adata.shape).ravel() for key, matrix in fields.items()}
    return {"sample": np.repeat(adata.obs_names.to_numpy(), adata.n_vars), **var, **values}


def real_bisulfite(name):
    table = pd.read_csv(DATA / name / "counts.tsv.gz", sep="\t", dtype={"chrom": str})
    table = table.sort_values(["chrom", "pos"]).drop_duplicates(["chrom", "pos"])
    var = table[["chrom", "pos"]].set_axis(
        table["chrom"].astype(str) + ":" + table["pos"].astype(str)
    )
    obs = pd.read_csv(DATA / name / "samples.tsv", sep="\t", index_col=0)
    total, mc = (table[obs.index + end].to_numpy(np.int32).T for end in (".total", ".meth"))
    return AnnData(total, obs=obs, var=var, layers={"mc": mc})


def thinned(cpgs, depth, rng):
    """Two AnnData: each read goes to the first with the chance that leaves a median ``depth``."""
    chance = min(depth / np.median(cpgs.X[cpgs.X > 0]), 0.5)
    kept, rest = cpgs.copy(), cpgs.copy()
    kept.layers["mc"] = rng.binomial(cpgs.layers["mc"], chance)
    kept.X = kept.layers["mc"] + rng.binomial(cpgs.X - cpgs.layers["mc"], chance)
    rest.X, rest.layers["mc"] = cpgs.X - kept.X, cpgs.layers["mc"] - kept.layers["mc"]
    return kept, rest


def held_out_error(levels, kept, rest):
    """Squared error against the other reads, less what their own sampling adds."""
    scored = (kept.X > 0) & (rest.X >= 10)
    n, share = rest.X[scored], rest.layers["mc"][scored] / rest.X[scored]
    return float(
        np.nanmean((np.asarray(levels)[scored] - share) ** 2 - share * (1 - share) / (n - 1))
    )


def write_for_bsseq(cpgs, folder):
    cpgs.var[["chrom", "pos"]].to_csv(folder / "sites.csv", index=False)
    for name, matrix in (("total", cpgs.X), ("mc", cpgs.layers["mc"])):
        pd.DataFrame(matrix.T, columns=cpgs.obs_names).to_csv(folder / f"{name}.csv", index=False)

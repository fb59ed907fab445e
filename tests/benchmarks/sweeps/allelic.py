"""The test of methylation by allele beside a rank test, on simulated cohorts and on real reads."""

from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd
from measure import DATA
from scipy import stats

import skmeth
from skmeth import datasets
from skmeth._kernels.allelic.reads import Calls, Members, tally_reads
from skmeth._layout import keys
from skmeth._layout.allelic import Layers

BINS = np.arange(6)
SEEDS = range(100, 103)


class Regime(NamedTuple):
    n_samples: int = 12
    depth: float = 15
    loci: str = "snps"
    prevalence: float = 0.1
    n_cpgs: int = 12
    coverage: float = 0.7
    ref_bias: float = 0.1
    genotype_errors: float = 0.01
    phase_switches: float = 0.02
    mimics: float = 0  # the share of ASM that is dealt away, which leaves all its other signs

    def __str__(self):
        changed = {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}
        return ", ".join(f"{key} {value}" for key, value in changed.items()) or "standard"


HOSTILE = [
    Regime(n_cpgs=1, coverage=1),
    Regime(coverage=0.2),
    Regime(ref_bias=0.8),
    Regime(genotype_errors=0.2),
    Regime(loci="tiles", phase_switches=0.5),
    Regime(prevalence=0.3, mimics=0.7),
    Regime(1, prevalence=0.3, mimics=0.7),
    Regime(3, prevalence=0.005),
    Regime(3, prevalence=0.9),
    Regime(1, 2000),
    Regime(1, 50, prevalence=0.01, genotype_errors=0.2),
]


def histograms(loci):
    """Alleles x samples x loci x bins."""
    return np.array(
        [np.dstack([loci.layers[k] for k in side]) for side in keys.READS_BY_LEVEL], int
    )


def deal_again(loci, columns, rng):
    """Mix the heterozygotes' reads, so that they still differ widely, and so do the homozygotes."""
    cells = (loci.layers["genotype"] == 1) & columns
    ref, alt = histograms(loci)[:, cells]
    pooled, to_draw = ref + alt, alt.sum(1)
    for level in BINS:
        alt[:, level] = rng.hypergeometric(pooled[:, level], pooled[:, level + 1 :].sum(1), to_draw)
        to_draw -= alt[:, level]
    for side, own in enumerate((pooled - alt, alt)):
        for key, n in zip(keys.READS_BY_LEVEL[side], own.T, strict=True):
            loci.layers[key][cells] = n
        loci.layers[keys.LEVEL_SUMS[side]][cells] = own @ (20 * BINS)


def simulate(regime, n_loci, seed):
    options = regime._asdict()
    mimics = options.pop("mimics")
    loci, truth = datasets.simulate_allelic_methylation(n_loci, **options, random_state=seed)
    if mimics:
        rng = np.random.default_rng(seed + 1)
        mimic = truth["asm"].to_numpy() & (rng.random(n_loci) < mimics)
        deal_again(loci, mimic, rng)
        truth.loc[mimic, ["asm", "kind", "difference"]] = False, "none", 0.0
    return loci, truth


def rank_test(loci):
    """Mann-Whitney's z in each heterozygote; their sum and their sum of squares, by Bonferroni."""
    ref, alt = histograms(loci) * (loci.layers["genotype"] == 1)[..., None]
    pooled = ref + alt
    n, m = pooled.sum(-1), alt.sum(-1)
    centred = pooled.cumsum(-1) - pooled / 2 - n[..., None] / 2
    variance = m * (n - m) * (pooled * centred**2).sum(-1) / np.maximum(n * (n - 1), 1)
    z = (alt * centred).sum(-1) / np.sqrt(np.where(variance > 0, variance, np.inf))
    people = (variance > 0).sum(0)
    p = stats.chi2.sf((z**2).sum(0), np.maximum(people, 1))
    if "pos" in loci.var:
        alike = stats.chi2.sf(z.sum(0) ** 2 / np.maximum(people, 1), 1)
        p = np.where(people > 1, np.minimum(2 * np.minimum(p, alike), 1), p)
    calls = np.zeros(len(p), bool)
    calls[people > 0] = stats.false_discovery_control(p[people > 0]) <= 0.05
    return calls


def compare(regime, seeds, n_cells=30_000):
    """Means over the seeds. Sensitivity is among the loci that can be tested."""
    rows = []
    for seed in seeds:
        n_loci = max(int(n_cells / regime.n_samples / max(regime.depth / 15, 1)), 1000)
        loci, truth = simulate(regime, n_loci, seed)
        results = skmeth.AllelicMethylation().fit(loci).results_
        called, real, rival = results["asm"], truth["asm"], rank_test(loci)
        tested = results["qvalue"].notna()
        named = results["kind"].notna()
        signed = tested & (truth["kind"] == "allele") & ~results["by_level"] & ("pos" in loci.var)
        held = truth["difference"].between(results["lower"], results["upper"])
        rows.append(
            {
                "FDR": (called & ~real).sum() / max(called.sum(), 1),
                "sensitivity": called[real & tested].mean(),
                "right kind": (results["kind"].astype(str) == truth["kind"])[named & real].mean(),
                "of all calls": (results["kind"].astype(str) == truth["kind"])[named].mean(),
                "interval holds": held[signed].mean(),
                "rank test: FDR": (rival & ~real).sum() / max(rival.sum(), 1),
                "rank test: sensitivity": rival[real & tested].mean(),
            }
        )
    return pd.DataFrame(rows).mean().to_dict()


def allelic_cohorts():
    for loci in ("snps", "tiles"):
        for n_samples in (1, 3, 12, 100):
            for depth in (4, 15, 50):
                row = compare(Regime(n_samples, depth, loci), SEEDS)
                yield {"loci": loci, "people": n_samples, "depth": depth, **row}


def allelic_hostile():
    for regime in HOSTILE:
        yield {"regime": str(regime), **compare(regime, SEEDS)}


def allelic_null():
    """How often anything is called where there is no ASM. It should be at most 5%."""
    for n_samples, n_loci, loci in ((1, 5, "tiles"), (1, 300, "tiles"), (12, 300, "snps")):
        regime = Regime(n_samples, loci=loci, prevalence=0)
        fits = (
            skmeth.AllelicMethylation().fit(simulate(regime, n_loci, seed)[0])
            for seed in range(200)
        )
        share = np.mean([fit.results_["asm"].any() for fit in fits])
        yield {"people": n_samples, "loci": n_loci, "runs with a call": share}


def mouse_calls(folder):
    """Confident nanopore calls of three hybrid mice, a row for each read and CpG."""
    names = ["sample", "chrom", "pos", "strand", "llr", "read"]
    path = folder / "reads/mouse-imprinted/methy_subset.tsv.bgz"
    calls = pd.read_table(path, names=names, compression="gzip").query("abs(llr) >= 2")
    mouse, strain = calls["sample"].str.extract(r"_(\d)_(\w+)$").T.to_numpy()
    return calls.assign(mouse=mouse, strain=strain, methylated=calls["llr"] > 0)


def in_tiles(calls, samples):
    """Tiles of 12 CpGs that overlap by half, from calls with a `sample` and an `allele`."""
    sites = calls[["chrom", "pos"]].drop_duplicates().sort_values(["chrom", "pos"])
    calls = calls.merge(sites.assign(cpg=np.arange(len(sites))))
    chrom, pos = sites["chrom"].to_numpy(), sites["pos"].to_numpy()
    first = np.arange(0, len(sites) - 11, 6)
    first = first[chrom[first] == chrom[first + 11]]
    layers = Layers(len(samples), len(first))
    for j, sample in enumerate(samples):
        own = calls[calls["sample"] == sample].sort_values(["read", "cpg"])
        reads = own.groupby("read").agg(
            low=("cpg", "min"), high=("cpg", "max"), n=("cpg", "size"), allele=("allele", "first")
        )
        low, high, n, allele = reads.to_numpy(int).T
        tile, read = np.nonzero((low < first[:, None] + 12) & (high >= first[:, None]))
        offsets = np.searchsorted(tile, np.arange(len(first) + 1))
        on_reads = Calls(np.r_[0, n.cumsum()], own["cpg"].to_numpy(), own["methylated"].to_numpy())
        members = Members(offsets, read, allele[read], first, first + 12)
        layers.put(j, slice(None), tally_reads(on_reads, members))
    layers.named["genotype"][:] = 1
    var = pd.DataFrame({"chrom": chrom[first], "start": pos[first] - 1, "end": pos[first + 11] + 1})
    var.index = var.index.astype(str)
    return anndata.AnnData(layers.total, pd.DataFrame(index=samples), var, layers=layers.named)


def fisher_calls(loci, calls):
    """Fisher's test on the pooled calls of one sample's tiles, with the smaller tail doubled."""
    tables = []
    for chrom, own in calls.sort_values("pos").groupby("chrom"):
        cell = np.eye(4, dtype=int)[2 * own["allele"] + own["methylated"]]
        up_to = np.vstack([np.zeros(4, int), cell.cumsum(0)])
        tiles = loci.var[loci.var["chrom"] == chrom]
        first, last = own["pos"].searchsorted([tiles["start"] + 1, tiles["end"]])
        tables.append(up_to[last] - up_to[first])
    a, b, c, d = np.vstack(tables).T
    null = stats.hypergeom(a + b + c + d, a + b, a + c)
    p = np.nan_to_num(2 * np.minimum(null.cdf(a), null.sf(a - 1)), nan=1)
    return stats.false_discovery_control(p.clip(0, 1)) <= 0.05


def three_tests(calls):
    """One sample's tiles, and each test's calls."""
    loci = in_tiles(calls.assign(sample="a"), ["a"])
    return loci.var, {
        "skmeth": skmeth.AllelicMethylation().fit_predict(loci).to_numpy(),
        "rank test": rank_test(loci),
        "Fisher": fisher_calls(loci, calls),
    }


def split_at_random(calls, rng):
    read = pd.factorize(calls["read"])[0]
    return calls.assign(read=read, allele=rng.integers(2, size=read.max() + 1)[read])


POOLS = {"one mouse": "sample", "three mice": "strain"}


def allelic_real_null():
    """One real haplotype's reads, split at random: every call is false."""
    if DATA is None:
        return
    calls, rng = mouse_calls(DATA), np.random.default_rng(0)
    for name, by in POOLS.items():
        found = []
        for _, own in calls.groupby(by):
            for _ in range(60 // calls[by].nunique()):
                _, called = three_tests(split_at_random(own, rng))
                found.append({test: each.sum() for test, each in called.items()})
        for test, n in pd.DataFrame(found).items():
            yield {
                "reads of": name,
                "test": test,
                "splits with a call": np.mean(n > 0),
                "calls a split": n.mean(),
            }


def plant(calls, rng):
    """Every 300 CpGs, turn 10 to 40 of them over in 60% to 100% of one allele's reads."""
    cpg = calls.groupby(["chrom", "pos"]).ngroup().to_numpy()
    methylated, runs = calls["methylated"].to_numpy(copy=True), []
    for first in range(rng.integers(300), cpg.max() - 40, 300):
        inside = np.flatnonzero((cpg >= first) & (cpg < first + rng.integers(10, 41)))
        own = calls.iloc[inside]
        if own["chrom"].nunique() == 1:
            is_turned = rng.random(calls["read"].max() + 1) < rng.uniform(0.6, 1)
            turned = inside[is_turned[own["read"]] & (own["allele"] == rng.integers(2))]
            level = 0.1 if own["methylated"].mean() > 0.5 else 0.9
            methylated[turned] = rng.random(len(turned)) < level
            runs.append((own["chrom"].iloc[0], own["pos"].min(), own["pos"].max()))
    return calls.assign(methylated=methylated), runs


def allelic_real_planted():
    """The same with ASM planted. All the haplotypes are tested together, as contigs."""
    if DATA is None:
        return
    calls = mouse_calls(DATA)
    for name, by in POOLS.items():
        rows = []
        for rng in map(np.random.default_rng, range(5)):
            contigs = calls.assign(chrom=calls[by] + calls["chrom"])
            planted, runs = plant(split_at_random(contigs, rng), rng)
            tiles, called = three_tests(planted)
            chrom, start, end = (tiles[key].to_numpy() for key in ("chrom", "start", "end"))
            meets = np.array([(chrom == c) & (start < b) & (end > a) for c, a, b in runs])
            for test, each in called.items():
                false = (each & ~meets.any(0)).sum() / max(each.sum(), 1)
                rows.append(
                    {"test": test, "FDR": false, "runs found": meets[:, each].any(1).mean()}
                )
        for test, means in pd.DataFrame(rows).groupby("test", sort=False).mean().iterrows():
            yield {"reads of": name, "test": test, **means}


def allelic_real_mice():
    """The true haplotypes, of each mouse and of all three."""
    if DATA is None:
        return
    calls = mouse_calls(DATA)
    calls = calls.assign(sample=calls["mouse"], allele=calls["strain"] == "cast")
    loci = in_tiles(calls, sorted(calls["sample"].unique()))
    for name, own in [*((name, loci[[name]]) for name in loci.obs_names), ("all", loci)]:
        fitted = skmeth.AllelicMethylation().fit(own)
        yield {
            "mouse": name,
            "tiles called": fitted.results_["asm"].sum(),
            "regions": len(fitted.regions_),
            "rank test": rank_test(own).sum(),
        }


TABLES = [
    allelic_cohorts,
    allelic_hostile,
    allelic_null,
    allelic_real_null,
    allelic_real_planted,
    allelic_real_mice,
]

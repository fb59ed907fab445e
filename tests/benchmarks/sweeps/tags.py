"""BayesMethylSeq beside the truncated proportion, and how well size factors are found."""

import numpy as np

import skmeth
from skmeth import datasets


def mixed(*kinds):
    """Levels from betas, each given as (share, a, b)."""
    share, a, b = np.transpose(kinds)

    def draw(rng, shape):
        kind = rng.choice(len(share), shape, p=share)
        return rng.beta(a[kind], b[kind])

    return draw


def methylated_but(share):
    return mixed((share, 1, 25), (1 - share, 9, 2))


GENOMES = {
    "bimodal": None,
    "hardly methylated": mixed((0.95, 1, 40), (0.05, 5, 2)),
    "flat": mixed((1, 1, 1)),
    "10% unmethylated": methylated_but(0.1),
    "3% unmethylated": methylated_but(0.03),
    "0.5% unmethylated": methylated_but(0.005),
}


def simulate(genome="bimodal", n_regions=3000, n_samples=2, depth=30, seed=100, **settings):
    settings = {"depth_sd": 0.6, "size_factors": 0.7, "levels": GENOMES[genome]} | settings
    return datasets.simulate_methylseq(n_regions, n_samples, depth, random_state=seed, **settings)


def compare(tags, truth, size_factor=None):
    """Root mean squared errors, on the cells where the proportion has a level."""
    bayes = skmeth.BayesMethylSeq(size_factor=size_factor).fit(tags)
    ours = skmeth.annotate(bayes, tags)
    rival = skmeth.TPEQuantifier(size_factor=bayes.size_factors_).fit_transform(tags).to_numpy()
    known = truth[ours.var_names].to_numpy()
    both = ~np.isnan(rival)
    covered = (ours.layers["lower"] <= known) & (known <= ours.layers["upper"])
    return {
        "TPE": np.mean((rival - known)[both] ** 2) ** 0.5,
        "BayesMethylSeq": np.mean((ours.X - known)[both] ** 2) ** 0.5,
        "covered": covered[both].mean(),
        "log error of size factors": np.log(bayes.size_factors_ / tags.obs["size_factor"]).mean(),
        "their log SD": bayes.size_factor_log_sd_.mean(),
        "libraries refused": int(bayes.size_factors_.isna().sum()),
    }


def tags_by_depth(depths=(0.5, 3, 30, 300, 10_000), genomes=tuple(GENOMES)[:4], **settings):
    """With known size factors. Each cell is our error over TPE's, and our coverage."""
    for genome in genomes:
        row = {"genome": genome}
        for depth in depths:
            found = compare(*simulate(genome, depth=depth, **settings))
            ours, rival = found["BayesMethylSeq"], found["TPE"]
            row[f"depth {depth:,}"] = f"{ours:.3f} / {rival:.3f} ({found['covered']:.0%})"
        yield row


def tags_by_samples():
    for n_samples in (1, 10, 200):
        found = compare(*simulate(n_regions=300, n_samples=n_samples))
        yield {"samples": n_samples} | levels_only(found)


def tags_by_genome():
    """With estimated size factors: their log error and stated SD, and the intervals' coverage."""
    conditions = {
        "depth 30": {},
        "depth 5": {"depth": 5},
        "depth 10,000": {"depth": 10_000},
        "discordance 0.5": {"discordance": 0.5},
        "400 single sites": {"n_regions": 400, "sites_per_region": 1, "discordance": 0.2},
    }
    for genome in GENOMES:
        row = {"genome": genome}
        for name, settings in conditions.items():
            try:
                found = compare(*simulate(genome, **settings), size_factor="anchored")
            except ValueError:
                row[name] = "refused"
                continue
            error, sd = found["log error of size factors"], found["their log SD"]
            row[name] = f"{error:+.2f} ± {sd:.2f} ({found['covered']:.0%})"
            row[name] += ", one refused" if found["libraries refused"] else ""
        yield row


def tags_by_neighbours():
    """Two sites a region, whose levels correlate; the truth is their mean."""
    rng = np.random.default_rng(100)
    _, regions = simulate()
    around = np.repeat(regions.to_numpy(), 2, axis=1)
    for spread in (0.01, 0.05, 0.25):
        weight = 1 / spread - 1
        levels = rng.beta(weight * around, weight * (1 - around))
        tags, _ = simulate(n_regions=levels.shape[1], sites_per_region=1, levels=levels)
        tags.var["region"] = np.repeat(regions.columns, 2)
        truth = regions * 0 + (levels[:, ::2] + levels[:, 1::2]) / 2
        correlation = np.corrcoef(levels[:, ::2].ravel(), levels[:, 1::2].ravel())[0, 1]
        yield {"correlation of neighbours": correlation} | levels_only(compare(tags, truth))


def levels_only(found):
    return {key: found[key] for key in ("TPE", "BayesMethylSeq", "covered")}


TABLES = [tags_by_depth, tags_by_samples, tags_by_genome, tags_by_neighbours]

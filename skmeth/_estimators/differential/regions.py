"""Find the regions that differ."""

from collections.abc import Hashable, Mapping
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from skmeth._assays.tags import Anchors, SizeFactor
from skmeth._assays.trials import Assay
from skmeth._blocks.pieces import Genome
from skmeth._estimators.base import fitting
from skmeth._estimators.differential.base import (
    FEWEST_LEARNING_SITES,
    LEARNING_CELLS,
    LEARNING_SITES,
    GroupComparison,
    extremes,
    no_replicates,
    warn_about_libraries,
)
from skmeth._estimators.differential.contrasts import ContrastLike
from skmeth._estimators.differential.scan import Scan, require_windows, sample_pieces
from skmeth._estimators.differential.terms import Covariates, Design
from skmeth._genome.coordinates import Coordinates
from skmeth._genome.intervals import expand_ranges
from skmeth._kernels.differential.allowance import measure_ends
from skmeth._kernels.differential.comparison import bias_of
from skmeth._kernels.numerics import subsample
from skmeth._kernels.regions.learning import learn_search
from skmeth._kernels.regions.measures import Known
from skmeth._kernels.regions.search import Search
from skmeth._kernels.regions.significance import picked_share, qvalues
from skmeth._kernels.regions.windows import SIZES, Reach
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.labels import AUTO, Labels, Trait
from skmeth._layout.regions import Regions
from skmeth._layout.sites import find_coordinates, interval_names, require_coordinates
from skmeth._parameters import check_whole

_TAG_GAP = 75  # size factors are learned from the regions that the tag quantifiers would use
_MAX_GAP = 10**9  # longer than any chromosome that has been assembled in one piece

# Decoys of each family. A large genome gives each so many regions that fewer do.
_DECOYS, _FEW_DECOYS = 6, 3
_LARGE_GENOME = 500_000
_PANEL = 2000  # sites: chance alone gives more of them a dozen candidates for ``n_best``


class DifferentialRegions(GroupComparison):
    """Find the stretches of the genome whose methylation differs between groups, with an FDR.

    Windows of a few to thousands of sites are scored with the sample as the unit, and the best
    are trimmed and grown to single sites. The same search with decoy labels gives the q-values.
    Reads bisulfite counts (``X`` and ``layers["mc"]``) or tag counts (``X`` and the MspI control),
    and ``var["chrom"]`` and ``var["pos"]``.

    Given one sample against one, it finds where *these two libraries* differ by more than they
    do in the bulk of the genome. That says nothing of other samples of their kinds.

    Parameters
    ----------
    fdr : float, default=0.05
        The false discovery rate among the called regions. A new one needs no new fit.
    covariates, pairs, reference, contrast, interaction, trait
        The design, as in :class:`DifferentialMethylation`.
    n_best : int, optional
        Have ``transform`` keep this many regions, those of highest score, in place of the calls.
        A new number needs no new fit.
    min_sites : int or "auto", default="auto"
        The fewest sites of a region. The two strands of a CpG count as one. ``"auto"`` is 3 for
        bisulfite counts, so that a SNP in one CpG seldom makes a region, and 1 for tags.
    max_gap : int, default=1000
        The most bases between neighbouring sites of a region. A block of a hundred sites or
        more may cross wider gaps.
    min_difference : float or "auto", default="auto"
        Ask for evidence of a difference beyond this. ``"auto"`` is what the libraries alone can
        make, and discounts differences of a few hundredths.
    min_samples : int, default=2
        A region needs this many covered samples in each group, or all that the group has.
    non_conversion, size_factor, anchors, detection_limit
        The libraries, as in :class:`DifferentialMethylation`.
    layer, mc_layer, control, chrom_key, pos_key : str
        Where the reads (None: ``X``), methylated reads, MspI tags and coordinates are.
    random_state : int or None, default=0
        Seeds the decoys, and the choice of the sites that are learned from.
    n_jobs : int, default=-1
        Threads; -1 uses all cores.

    Attributes
    ----------
    results_ : DataFrame with one row per region
        The candidates along the genome, which do not overlap; ``differs`` marks the calls. It has
        ``chrom``, ``start``, ``end`` and ``n_sites``; the ``difference`` in level, as in
        :class:`DifferentialMethylation`, with a 95% interval (``lower``, ``upper``) that allows
        for the search; the ``score`` that ranks them, ``qvalue`` and ``differs``; each group's
        level; and the covered ``n_samples``.
    extremes_ : DataFrame with one row per sample
        As in :class:`DifferentialMethylation`.
    n_decoys_ : int
        The decoy labellings. A design with too few samples has none, and cautious q-values.
    sites_ : Index
        The names of the sites at fit.

    References
    ----------
    Korthauer et al. (2019), Biostatistics 20:367-383: a region FDR from relabelled samples.

    Benjamini and Yekutieli (2005), J. Am. Stat. Assoc. 100:71-81: intervals after selection.

    Examples
    --------
    >>> from skmeth import DifferentialRegions, datasets
    >>> cpgs, truth = datasets.simulate_regions(5000, n_samples=(3, 3))
    >>> found = DifferentialRegions().fit(cpgs, cpgs.obs["group"])
    >>> called = found.transform(cpgs)
    >>> bool((truth[called.var_names] != 0).mean() > 0.8)
    True
    """

    def __init__(
        self,
        fdr: float = 0.05,
        covariates: Covariates = None,
        pairs: str | None = None,
        *,
        reference: Hashable = None,
        contrast: ContrastLike = None,
        interaction: Covariates = None,
        n_best: int | None = None,
        trait: str = "auto",
        min_sites: int | str = "auto",
        max_gap: int = 1000,
        min_difference: float | str = "auto",
        min_samples: int = 2,
        non_conversion: float | str | Mapping[str, float] | None = None,
        size_factor: SizeFactor = None,
        anchors: Anchors = None,
        detection_limit: int | str | None = "auto",
        layer: str | None = None,
        mc_layer: str = keys.MC,
        control: str = keys.MSPI,
        chrom_key: str = keys.CHROM,
        pos_key: str = keys.POS,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.fdr = fdr
        self.covariates = covariates
        self.pairs = pairs
        self.reference = reference
        self.contrast = contrast
        self.interaction = interaction
        self.n_best = n_best
        self.trait = trait
        self.min_sites = min_sites
        self.max_gap = max_gap
        self.min_difference = min_difference
        self.min_samples = min_samples
        self.non_conversion = non_conversion
        self.size_factor = size_factor
        self.anchors = anchors
        self.detection_limit = detection_limit
        self.layer = layer
        self.mc_layer = mc_layer
        self.control = control
        self.chrom_key = chrom_key
        self.pos_key = pos_key
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: AnnData, y: Labels | None = None) -> Self:
        """Search the genome for regions that differ with ``y``.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Bisulfite or tag counts, with coordinates, in any order.
        y : array-like, Series or mapping
            A group or a number for each sample, as in :class:`DifferentialMethylation`.

        Returns
        -------
        self
        """
        self._check_parameters()
        check_whole("max_gap", self.max_gap, 1, _MAX_GAP)
        if self.min_sites != AUTO:
            check_whole("min_sites", self.min_sites, 1, SIZES[-1])
        counts = self._counts(X)
        design = self._read_design(X, y, counts)
        if design.n_spare < 1 and X.n_obs > 2:
            raise no_replicates(design)
        places = find_coordinates(X, self.chrom_key, self.pos_key)
        places = require_coordinates(places, "A search for regions")
        genome = Genome.of(places.loci)
        assay, _ = self._read_assay(X, counts, None, _TAG_GAP)

        scan = Scan(assay, self._learn(counts, genome, assay, design))
        self._regions, self._results = self._find(scan, counts, genome, places, design.trait)
        self.n_decoys_ = scan.search.families.shape[1]
        self._remember_sites(counts)
        return self

    def _learn(self, counts: Counts, genome: Genome, assay: Assay, design: Design) -> Search:
        question = self._question(design, assay)
        sample = sample_pieces(counts, genome, assay, question, self.random_state)
        usual_sites = 3 if assay.proportion else 1
        reach = Reach(usual_sites if self.min_sites == AUTO else int(self.min_sites), self.max_gap)
        require_windows(sample.loci, reach)

        sites = sample.sites.take(question.is_covered(sample.sites.cover))
        affordable = LEARNING_CELLS / sample.sites.cover.sizes.mean()
        n_sites = int(np.clip(affordable, FEWEST_LEARNING_SITES, LEARNING_SITES))
        if sites.n_sites > n_sites:
            sites = sites.take(subsample(sites.n_sites, n_sites, self.random_state))
        ends = measure_ends(sites, question.model, question.sides)
        warn_about_libraries(ends, bias_of(ends, question, sites.n_sites), question, sites.n_sites)
        self.extremes_ = extremes(ends, question, counts.samples)

        n_decoys = _DECOYS if len(genome.loci) < _LARGE_GENOME else _FEW_DECOYS
        rng = np.random.default_rng(self.random_state)
        search = learn_search(sample, question, ends, design.pairs, reach, n_decoys, rng)
        return search._replace(keeps_all=len(genome.loci) <= _PANEL)

    def _find(
        self, scan: Scan, counts: Counts, genome: Genome, places: Coordinates, trait: Trait
    ) -> tuple[Regions, pd.DataFrame]:
        found, *decoys = scan.find(counts, genome)
        n_sites = found.last - found.first
        qvalue = qvalues(found, decoys, scan.search.families, len(genome.loci))
        sites, offsets = expand_ranges(found.first, found.last)
        regions = Regions(pd.RangeIndex(len(n_sites)), genome.columns(sites), offsets)
        table = regions.extent(places)
        picked = picked_share(qvalue, n_sites, len(genome.loci))
        measured = scan.measure(counts, regions, Known(found.scatter, found.per_df, picked, qvalue))

        table[keys.N_SITES] = n_sites
        for key in ("difference", "lower", "upper"):
            table[key] = measured[key] / trait.unit
        table["score"] = found.score
        table["qvalue"] = qvalue
        table["differs"] = qvalue <= self.fdr
        for group, level in zip(trait.groups or (), measured["levels"], strict=False):
            table[f"level_{group}"] = level
        table["n_samples"] = measured["n_samples"]
        table.index = interval_names(table)
        return Regions(table.index, regions.members, offsets), table

    def _weakness(self) -> np.ndarray:
        return -self._results["score"].to_numpy()

    def transform(self, X: AnnData) -> AnnData:
        """Keep the sites of the regions that were called at fit, or of the ``n_best``.

        Parameters
        ----------
        X : AnnData of shape (n_samples, n_sites)
            Any samples, on the sites of the fit.

        Returns
        -------
        AnnData
            A copy of those sites, with each one's region in ``var["region"]``. A quantifier with
            ``regions="region"`` then makes one feature of each.
        """
        kept = super().transform(X)
        members, offsets = self._regions.explicit()
        chosen = self._chosen()
        sizes = np.diff(offsets)
        codes = np.repeat(np.arange(chosen.sum()), sizes[chosen])
        codes = codes[np.argsort(members[np.repeat(chosen, sizes)])]
        kept.var[keys.REGION] = pd.Categorical.from_codes(codes, self._regions.names[chosen])
        return kept

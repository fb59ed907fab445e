"""What the comparisons of sites and of regions share: designs, assays and the choice of rows."""

from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.utils import Tags

from skmeth._assays.tags import Anchors, SizeFactor
from skmeth._assays.trials import Assay, AssaySettings, find_assay_counts, read_assay
from skmeth._estimators.base import FdrSelector
from skmeth._estimators.differential.contrasts import ContrastLike, with_contrast
from skmeth._estimators.differential.terms import Covariates, Design, read_design
from skmeth._estimators.regions import RegionsLike, find_regions
from skmeth._kernels.differential.allowance import Bias, Ends, unexplained_floor, vague_size_factors
from skmeth._kernels.differential.design import Regression
from skmeth._kernels.differential.question import Question
from skmeth._layout import keys
from skmeth._layout.counts import Counts
from skmeth._layout.labels import (
    AUTO,
    GROUPS,
    READINGS,
    Labels,
    read_trait,
    refuse_other_order,
)
from skmeth._layout.outputs import add_site_results, with_storable_names
from skmeth._layout.regions import Regions
from skmeth._parameters import check_between, check_option, check_whole
from skmeth._warnings import warn

LEARNING_SITES = 20_000  # over 1,500 for the prior in each range of the rate
# With hundreds of samples at each, fewer sites do: down to those that give each range its 400.
LEARNING_CELLS = 2**22
FEWEST_LEARNING_SITES = 5000
PLACE = [keys.CHROM, keys.START, keys.END]


class GroupComparison(FdrSelector):
    """Tests bisulfite or tag counts against ``y``. Subclasses document the parameters."""

    _call = "differs"
    _regions: Regions  # set by fit: the sites of each row of the results
    covariates: Covariates
    pairs: str | None
    reference: Hashable
    contrast: ContrastLike
    interaction: Covariates
    trait: str
    n_best: int | None
    min_difference: float | str
    min_samples: int
    non_conversion: float | str | Mapping[str, float] | None
    size_factor: SizeFactor
    anchors: Anchors
    detection_limit: int | str | None
    layer: str | None
    mc_layer: str
    control: str
    chrom_key: str
    pos_key: str
    random_state: int | None
    n_jobs: int | None

    def _check_parameters(self, largest_difference: float = 1) -> None:
        check_between("fdr", self.fdr, 0, 1)
        check_option("trait", self.trait, READINGS)
        check_whole("min_samples", self.min_samples, 1)
        if self.n_best is not None:
            check_whole("n_best", self.n_best, 1)
        if self.min_difference != AUTO:
            check_between("min_difference", self.min_difference, 0, largest_difference, closed=True)

    def _counts(self, X: AnnData) -> Counts:
        return find_assay_counts(
            X, self.layer, mc_layer=self.mc_layer, control=self.control, n_jobs=self.n_jobs
        )

    def _read_design(self, X: AnnData, y: Labels | None, counts: Counts) -> Design:
        refuse_other_order(y, X)
        kind = GROUPS if self.trait == AUTO and self.contrast is not None else self.trait
        trait = with_contrast(read_trait(y, counts.samples, kind, self.reference), self.contrast)
        return read_design(X, trait, self.covariates, self.pairs, self.interaction)

    def _settings(self, max_gap: int) -> AssaySettings:
        return AssaySettings(
            non_conversion=self.non_conversion,
            size_factor=self.size_factor,
            anchors=self.anchors,
            detection_limit=self.detection_limit,
            max_gap=max_gap,
            random_state=self.random_state,
        )

    def _read_assay(
        self, X: AnnData, counts: Counts, regions: RegionsLike, max_gap: int
    ) -> tuple[Assay, Regions]:
        find = partial(find_regions, X, regions, self.chrom_key, self.pos_key)
        return read_assay(X, counts, find, self._settings(max_gap))

    def _question(self, design: Design, assay: Assay) -> Question:
        trait = design.trait
        sizes = np.bincount(trait.sides[assay.usable], minlength=len(trait.scenarios))
        if trait.groups is not None and not sizes.all():
            raise ValueError(
                f"No library of the group {trait.groups[sizes.argmin()]!r} can be used, so there "
                "is nothing to compare it by. Check its counts, or drop its samples."
            )
        grouped = trait.groups is not None
        model = Regression(
            stratum=design.stratum,
            matrix=design.matrix,
            scenarios=trait.scenarios,
            members=design.members,
            spread=np.ones(len(design.matrix)),
            binomial=assay.binomial,
            proportion=assay.proportion,
        )
        return Question(
            model=model,
            scale=assay.scale,
            grouped=grouped,
            sides=trait.sides,
            least_covered=np.minimum(sizes, self.min_samples if grouped else 0),
            from_first=len(sizes) == 2 or self.reference is not None or trait.contrasts is not None,
            min_difference=None
            if self.min_difference == AUTO
            else float(self.min_difference) / trait.weight,
            contrasts=trait.contrasts,
        )

    def _weakness(self) -> np.ndarray:
        """What ranks the rows of the results, the best first. NaN if one was not tested."""
        raise NotImplementedError

    def _chosen(self) -> np.ndarray:
        """The rows that ``transform`` keeps: the calls, or the ``n_best``."""
        if self.n_best is None:
            return self.results_[self._call].to_numpy()
        check_whole("n_best", self.n_best, 1)
        weakness = self._weakness()
        chosen = np.zeros(len(weakness), bool)
        chosen[np.argsort(weakness, kind="stable")[: self.n_best]] = True
        return chosen & ~np.isnan(weakness)

    def _support(self) -> np.ndarray:
        return self._regions.sites_of(self._chosen(), len(self.sites_))

    def _annotate(self, X: AnnData) -> AnnData:
        results = self.results_
        members, bounds = self._regions.explicit()
        if self._regions.members is None:
            return add_site_results(X, results.drop(columns=PLACE, errors="ignore"))
        # A site in several regions is reported with the most significant.
        region = np.repeat(np.arange(len(results)), np.diff(bounds))
        best_first = np.argsort(self._weakness()[region], kind="stable")
        sites, best = np.unique(members[best_first], return_index=True)
        rows = results.iloc[region[best_first[best]]].drop(columns=keys.CHROM, errors="ignore")
        rows = rows.rename(columns={keys.START: keys.REGION_START, keys.END: keys.REGION_END})
        rows.insert(0, keys.TESTED_REGION, rows.index)
        out = add_site_results(X, rows.set_axis(self.sites_[sites]))
        out.uns.pop(keys.OVERLAPPING_REGIONS, None)
        if len(sites) < len(members):  # var then lacks any region that lies within better ones
            out.uns[keys.OVERLAPPING_REGIONS] = with_storable_names(results).copy()
        return out

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def no_replicates(design: Design) -> ValueError:
    n_samples, n_parameters = len(design.matrix), design.n_parameters
    return ValueError(
        f"The study has no replicates: {n_samples} samples for {n_parameters} parameters leave "
        "nothing to measure biological variation by. Add samples, or drop covariates. "
        "DifferentialRegions can compare one library with one other."
    )


def extremes(ends: Ends, question: Question, samples: pd.Index) -> pd.DataFrame:
    scale = question.scale
    least, most = (ends.floor, ends.ceiling) if scale.span > 0 else (ends.ceiling, ends.floor)
    levels = {"least_methylated": scale.level(least), "most_methylated": scale.level(most)}
    return pd.DataFrame(levels, samples)


def warn_about_libraries(ends: Ends, bias: Bias, question: Question, n_sites: int) -> None:
    measures_conversion = question.min_difference is None and question.model.proportion
    if measures_conversion and (gap := unexplained_floor(ends, bias, n_sites)):
        warn(
            f"Even the least methylated sites differ by {gap:.2f} with y, which is taken as "
            "biology. If some libraries converted that badly, give their rates as "
            "non_conversion=; if not, non_conversion=0 ends this warning."
        )
    if log_sd := vague_size_factors(bias):
        warn(
            f"The counts fix the size factors only within {log_sd:.0%} (one SD), so only large "
            "differences can be called. Name more unmethylated sites with anchors=, or give "
            "size_factor= ('total' if the groups are equally methylated overall)."
        )

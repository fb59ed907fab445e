"""Run the search for regions over the pieces of a genome, and measure what it finds."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skmeth._assays.trials import Assay
from skmeth._blocks.pieces import PIECE_SITES, Genome, Run
from skmeth._blocks.tasks import Block, Task, join_columns
from skmeth._kernels.differential.effects import Report
from skmeth._kernels.differential.glm import Trials
from skmeth._kernels.differential.question import Question
from skmeth._kernels.numerics import subsample
from skmeth._kernels.regions.bulk import Dependence
from skmeth._kernels.regions.candidates import Candidates, join
from skmeth._kernels.regions.learning import TILE_SITES, Sample
from skmeth._kernels.regions.measures import Known, measure
from skmeth._kernels.regions.search import Search, search_piece, shared_sites
from skmeth._kernels.regions.windows import Reach, list_windows
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions

# Pieces to learn from: enough that no few blocks decide, and fewer where many samples say more.
_LEARNING_PIECES = (4, 32)
_LEARNING_CELLS = 2**21


def sample_pieces(
    counts: Counts, genome: Genome, assay: Assay, question: Question, random_state: int | None
) -> Sample:
    pieces = genome.pieces()
    n = int(np.clip(_LEARNING_CELLS // (PIECE_SITES * len(counts.samples)), *_LEARNING_PIECES))
    sites = np.r_[tuple(pieces[i] for i in subsample(len(pieces), n, random_state))]
    block = counts.take(genome.columns(sites))
    tiles = assay.trials(block, np.r_[0 : len(sites) : TILE_SITES, len(sites)], question.sides)
    return Sample(_by_site(assay, block, len(sites), question), genome.loci[sites], tiles)


def require_windows(sample: Sample, question: Question, reach: Reach) -> None:
    """Refuse counts in which a search would have nowhere to look."""
    compared = shared_sites(sample.sites, question.sides)
    if not compared.any():
        raise ValueError(
            "No sites are left to compare: none has reads in more than one group. Check that all "
            "files have the same genome build and coordinates, and strands merged alike."
        )
    if not len(list_windows(sample.loci[compared], reach, Dependence(), overlaps=1).first):
        raise ValueError(
            f"No run of min_sites={reach.min_sites} covered sites has gaps within max_gap="
            f"{reach.max_gap}. Change those, or test each site with DifferentialMethylation."
        )


def _by_site(assay: Assay, block: Block, n_sites: int, question: Question) -> Trials:
    return assay.trials(block, np.arange(n_sites + 1), question.sides)


class Scan(NamedTuple):
    """All that a worker needs to search a piece, or to measure a block of regions."""

    assay: Assay
    search: Search

    def find(self, counts: Counts, genome: Genome) -> list[Candidates]:
        """The regions of the trait, and then of each decoy."""
        found = Candidates.of(counts.map_tasks(self._search_run, genome.tasks(counts.block_width)))
        own = partial(np.equal, found.labelling)
        labellings = range(len(self.search.layout.tested))
        return [join(found.take(own(d)), genome.loci, self.search.reach) for d in labellings]

    def measure(self, counts: Counts, regions: Regions, known: Known) -> Block:
        """The fields of a report, with regions on the last axis, and the covered ``n_samples``."""
        if not len(regions):
            nothing = dict.fromkeys(Report._fields, np.empty(0))
            levels = np.empty((len(self.search.question.model.scenarios), 0))
            return {**nothing, "levels": levels, "n_samples": np.empty(0, np.int64)}
        tasks, first = [], 0
        for task in regions.tasks(counts):
            own = Known(*(each[first : first + task.width] for each in known))
            tasks.append(Task(task.columns, task.width, (task.detail, own)))
            first += task.width
        return join_columns(counts.map_tasks(self._measure_block, tasks))

    def _search_run(self, block: Block, run: Run) -> Candidates:
        data = _by_site(self.assay, block, len(run.loci), self.search.question)
        parts = []
        for start, stop in pairwise(run.cuts):
            sites = np.arange(start, stop) - run.cuts[0]
            part = search_piece(data.take(sites), run.loci[sites], self.search)
            parts.append(part._replace(first=part.first + start, last=part.last + start))
        return Candidates.of(parts)

    def _measure_block(self, block: Block, detail: tuple[np.ndarray, Known]) -> Block:
        bounds, known = detail
        question = self.search.question
        question = question._replace(
            model=question.model._replace(spread=self.search.layout.spread)
        )
        data = self.assay.trials(block, bounds, question.sides)
        found = measure(data, known, question, self.search.bias)
        columns = found._replace(levels=found.levels.T)._asdict()
        return {**columns, "n_samples": np.count_nonzero(data.trials, axis=1)}

"""Run the search for regions over the pieces of a genome, and measure what it finds."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skmeth._assays.trials import Assay
from skmeth._blocks.pieces import PIECE_SITES, Genome, Run
from skmeth._blocks.tasks import Block, Task, join_columns, spans
from skmeth._kernels.differential.effects import Report
from skmeth._kernels.differential.pooling import shared_sites
from skmeth._kernels.differential.question import Question
from skmeth._kernels.differential.trials import Trials
from skmeth._kernels.numerics import subsample
from skmeth._kernels.regions.bulk import Dependence
from skmeth._kernels.regions.candidates import Candidates, join
from skmeth._kernels.regions.learning import TILE_SITES, Sample
from skmeth._kernels.regions.measures import Known, measure
from skmeth._kernels.regions.search import Search, search_piece
from skmeth._kernels.regions.windows import Reach, list_windows
from skmeth._layout.counts import Counts
from skmeth._layout.regions import Regions

# Pieces to learn from: enough that no few blocks decide, and fewer where many samples say more.
_LEARNING_PIECES = (4, 32)
_LEARNING_CELLS = 2**21


def sample_pieces(
    counts: Counts, genome: Genome, assay: Assay, question: Question, random_state: int | None
) -> Sample:
    pieces = genome.pieces
    n = int(np.clip(_LEARNING_CELLS // (PIECE_SITES * len(counts.samples)), *_LEARNING_PIECES))
    sites = np.r_[tuple(pieces[i] for i in subsample(len(pieces), n, random_state))]
    width = TILE_SITES * (assay.block_width(counts) // TILE_SITES + 1)
    parts = (sites[span] for span in spans(len(sites), width))
    tasks = [Task(genome.columns(own), len(own), genome.loci[own]) for own in parts]
    blocks = assay.map(counts, partial(_sample_of, assay, question), tasks)
    shared, loci, tiles = zip(*blocks, strict=True)
    return Sample(Trials.join(shared), np.concatenate(loci), Trials.join(tiles))


def _sample_of(assay: Assay, question: Question, block: Any, loci: np.ndarray) -> Sample:
    data = _by_site(assay, block, len(loci), question)
    shared = shared_sites(data, question.sides)
    tiles = assay.trials(block, np.r_[0 : len(loci) : TILE_SITES, len(loci)], question.sides)
    return Sample(data.take(shared), loci[shared], tiles)


def require_windows(loci: np.ndarray, reach: Reach) -> None:
    """Refuse counts in which a search would have nowhere to look, from the sites it compares."""
    if not len(loci):
        raise ValueError(
            "No sites are left to compare: none has reads in more than one group. Check that all "
            "files have the same genome build and coordinates, and strands merged alike."
        )
    if not len(list_windows(loci, reach, Dependence(), overlaps=1).first):
        raise ValueError(
            f"No run of min_sites={reach.min_sites} covered sites has gaps within max_gap="
            f"{reach.max_gap}. Change those, or test each site with DifferentialMethylation."
        )


def _by_site(assay: Assay, block: Any, n_sites: int, question: Question) -> Trials:
    return assay.trials(block, np.arange(n_sites + 1), question.sides)


class Scan(NamedTuple):
    """All that a worker needs to search a piece, or to measure a block of regions."""

    assay: Assay
    search: Search

    def find(self, counts: Counts, genome: Genome) -> list[Candidates]:
        """The regions of the trait, and then of each decoy."""
        tasks = genome.tasks(self.assay.block_width(counts))
        found = Candidates.of(self.assay.map(counts, self._search_run, tasks))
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
        for task in regions.tasks(counts, self.assay.block_width(counts)):
            own = Known(*(each[first : first + task.width] for each in known))
            tasks.append(Task(task.columns, task.width, (task.detail, own)))
            first += task.width
        return join_columns(self.assay.map(counts, self._measure_block, tasks))

    def _search_run(self, block: Any, run: Run) -> Candidates:
        data = _by_site(self.assay, block, len(run.loci), self.search.question)
        parts = []
        for start, stop in pairwise(run.cuts):
            sites = slice(start - run.cuts[0], stop - run.cuts[0])
            part = search_piece(data.take(sites), run.loci[sites], self.search)
            parts.append(part._replace(first=part.first + start, last=part.last + start))
        return Candidates.of(parts)

    def _measure_block(self, block: Any, detail: tuple[np.ndarray, Known]) -> Block:
        bounds, known = detail
        question = self.search.question
        question = question._replace(
            model=question.model._replace(spread=self.search.layout.spread)
        )
        data = self.assay.trials(block, bounds, question.sides)
        found = measure(data, known, question, self.search.bias)
        columns = found._replace(levels=found.levels.T)._asdict()
        return {**columns, "n_samples": data.cover.sizes}

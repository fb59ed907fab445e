"""The columns that are tested: the trait's, and decoys that have nothing to do with it."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from skmeth._kernels.differential.design import ROUNDING, within_strata
from skmeth._kernels.differential.question import Question

_CANDIDATES = 200  # of each family; 4 against 4 has only 18 balanced ones to find
_MAX_LEAK = 0.3  # of a real difference's squares; one against two cannot do better than 0.25
_LEAST_KEPT = 0.5  # of the trait's information
_LOSS_COST = 0.3  # of information that is lost, beside a leak
_SAME = 0.9  # a squared correlation at which a second decoy adds little


class Columns(NamedTuple):
    """The model matrix, turned so that ``tested`` has the contrasts, each given those before it."""

    stratum: np.ndarray  # (m,)
    adjusted: np.ndarray  # (m, p)
    tested: np.ndarray  # (m, k)
    to_contrasts: np.ndarray  # (k, k), from their coefficients


class Decoys(NamedTuple):
    columns: np.ndarray  # (d, m, k)
    flips: np.ndarray  # (d,): whether they are signs for the trait's, which each window adjusts
    families: np.ndarray  # (families, d) masks: with flipped signs, and with shuffled samples


def split_columns(question: Question, weight: np.ndarray) -> Columns:
    """The columns of (G4). At the samples' typical ``weight`` (m,), the tested are orthogonal."""
    model = question.model
    others, trait = np.hsplit(model.matrix, [-model.n_tested])
    contrasts = question.contrast_rows @ model.scenarios
    adjusted = np.column_stack([others, trait @ linalg.null_space(contrasts)])
    tested = trait @ np.linalg.pinv(contrasts)
    triangle = np.linalg.qr(_whitened(tested, adjusted, model.stratum, weight), mode="r")
    turn = np.linalg.inv(triangle / np.diag(triangle)[:, None])
    return Columns(model.stratum, adjusted, tested @ turn, turn)


def covariates_of(columns: Columns) -> np.ndarray:
    """The covariates (c, m) of (G4) that are left once each stratum has a level of its own."""
    centred = within_strata(columns.adjusted, columns.stratum)
    directions, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    return np.ascontiguousarray(directions[:, sizes > ROUNDING].T)


def choose_decoys(
    columns: Columns,
    side: np.ndarray,
    pair: np.ndarray,
    weight: np.ndarray,
    n_each: int,
    rng: np.random.Generator,
) -> Decoys:
    """(G13): up to ``n_each`` of each family. The arrays (m,) may be in any order of samples."""
    order = np.argsort(weight, kind="stable")  # the draws then owe nothing to the user's order
    adjusted, tested = columns.adjusted[order], columns.tested[order]
    side, pair, weight = side[order], _renumber(pair[order]), weight[order]
    stratum = columns.stratum[order]
    true = _whitened(tested, adjusted, stratum, weight)
    signs = _flips(side, pair, rng)[:, :, None] * np.ones_like(true)
    shuffled = tested[_shuffles(pair, rng)]
    candidates = np.concatenate([signs * true / np.sqrt(weight)[:, None], shuffled])

    free = _whitened(candidates, adjusted, stratum, weight)
    bases, triangles = np.linalg.qr(free)
    kept = (np.diagonal(triangles, axis1=1, axis2=2) ** 2 / (true**2).sum(0)).min(1)
    leak = _overlap(np.linalg.qr(true)[0], bases)
    cost = leak + _LOSS_COST * np.maximum(1 - kept, 0)
    usable = (leak <= _MAX_LEAK) & (kept >= _LEAST_KEPT) & (weight > 0).all()

    chosen: list[int] = []
    families = []
    for family in np.split(np.arange(len(candidates)), 2):
        good = family[usable[family]]
        if len(good):
            good = good[cost[good] <= cost[good].min() + 1 / len(side)]
            families.append(_most_varied(bases, good, n_each, chosen))
    masks = np.array([np.isin(chosen, own) for own in families], bool)
    return Decoys(
        columns=np.concatenate([signs, shuffled])[chosen][:, np.argsort(order)],
        flips=np.array(chosen) < len(signs),
        families=masks.reshape(len(families), len(chosen)),
    )


def _whitened(
    columns: np.ndarray, adjusted: np.ndarray, stratum: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """What is left of ``columns`` (..., m, k) after adjusting, times the root of the weights."""
    root = np.sqrt(weight)[:, None]
    basis = np.linalg.qr(within_strata(adjusted, stratum, weight) * root)[0]
    scaled = within_strata(columns, stratum, weight) * root
    return scaled - basis @ (basis.T @ scaled)


def _overlap(basis: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The mean squared correlation (c,) of an orthonormal ``basis`` with each of the others."""
    return ((basis.T @ others) ** 2).sum((1, 2)) / basis.shape[1]


def _renumber(labels: np.ndarray) -> np.ndarray:
    """In the order of their first appearance."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[codes]


def _shuffles(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Orders (candidates, n) that move items only within their groups."""
    moved = np.empty((_CANDIDATES, len(groups)), np.int64)
    moved[:, groups.argsort(kind="stable")] = (groups + rng.random(moved.shape)).argsort(1)
    return moved


def _flips(side: np.ndarray, pair: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Signs (candidates, m), the same within a pair, and half of each kind on each side."""
    unit = pair if pair.any() else np.arange(len(side))
    sides = np.zeros((unit.max() + 1, side.max() + 1), bool)
    sides[unit, side] = True
    kind = _renumber(np.unique(sides, axis=0, return_inverse=True)[1].ravel())
    signs = np.empty(len(kind))
    signs[kind.argsort(kind="stable")] = (-1.0) ** np.arange(len(kind))
    turned = rng.choice([-1, 1], (_CANDIDATES, kind.max() + 1))[:, kind]
    return (signs[_shuffles(kind, rng)] * turned)[:, unit]


def _most_varied(bases: np.ndarray, good: np.ndarray, n: int, chosen: list[int]) -> list[int]:
    """Up to n of the ``good`` that are least alike. New ones are added to ``chosen``."""
    own: list[int] = []
    likeness = np.zeros(len(good))
    overlaps = {i: _overlap(bases[i], bases[good]) for i in chosen}
    shared = [i for i in chosen if overlaps[i].max() >= _SAME]
    while len(own) < n and (shared or likeness.min() < _SAME):
        if shared:
            own.append(shared.pop(0))
        else:
            own.append(good[likeness.round(6).argmin()])
            chosen.append(own[-1])
        likeness = np.maximum(likeness, _overlap(bases[own[-1]], bases[good]))
    return own

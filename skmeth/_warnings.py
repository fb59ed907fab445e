"""Warnings that point at the user's own line, however deep in a Pipeline they arise."""

import inspect
import warnings
from collections.abc import Collection
from itertools import takewhile
from traceback import walk_stack

from sklearn.exceptions import ConvergenceWarning


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frames = walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    inner = list(takewhile(lambda name: name.startswith(("skmeth.", "sklearn.")), modules))
    warnings.warn(message, category, stacklevel=len(inner) + 1)


def warn_about_samples(samples: Collection[object], reason: str) -> None:
    if len(samples):
        warn(f"{', '.join(map(repr, samples))}: {reason}")


def report_convergence(model: str, problems: Collection[str]) -> bool:
    """A fit's ``converged_``, with a warning if it stopped early or ended on a bound.

    Each problem is a sentence that says what happened, and what it means for the results.
    """
    if problems:
        warn(f"{model} did not converge. {' '.join(problems)}", ConvergenceWarning)
    return not problems

"""Progress bars, which show only in a terminal and once the work has taken a while."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")

_STYLE: dict[str, Any] = {"delay": 3, "leave": False, "disable": None}


def with_progress(results: Iterable[T], total: int | None, unit: str) -> Iterable[T]:
    return tqdm(results, total=total, unit=unit, **_STYLE)


def dask_progress() -> AbstractContextManager[object]:
    from tqdm.dask import TqdmCallback

    return TqdmCallback(tqdm_class=tqdm, **_STYLE)

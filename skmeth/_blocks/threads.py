"""Work through items on threads, with BLAS held to one."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

from skmeth._blocks.progress import with_progress

Item = TypeVar("Item")
T = TypeVar("T")

_thread_pools = cache(ThreadpoolController)
_limiting = threading.Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Our matrices are small, and BLAS threads that spin between calls starve our own.

    BLAS has one setting for a process, so one caller at a time changes it and puts it back. A
    second would take the first one's limit for the setting to restore.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


def in_threads(
    func: Callable[[Item], T], items: Sequence[Item], n_jobs: int | None, unit: str = "block"
) -> Iterator[T]:
    """Yield ``func(item)`` in order, with a progress bar once that takes a while."""
    n_threads = min(effective_n_jobs(n_jobs), len(items))
    results = as_they_come(func, items, n_threads)
    with serial_blas():
        yield from with_progress(results, len(items), unit)


def as_they_come(func: Callable[[Item], T], items: Iterable[Item], n_threads: int) -> Iterator[T]:
    """Yield ``func(item)`` in order, for items of which few can be held at once."""
    return _ahead(func, items, n_threads) if n_threads > 1 else map(func, items)


def _ahead(func: Callable[[Item], T], items: Iterable[Item], n_threads: int) -> Iterator[T]:
    """Keep only a few calls in hand, so that results cannot pile up and Ctrl-C is prompt."""
    with ThreadPoolExecutor(n_threads) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(func, item))
            if len(running) > n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

"""Within one call of an estimator the counts cannot change, so no work on them need be redone."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_done: ContextVar[dict[Hashable, Any] | None] = ContextVar("done", default=None)


@contextmanager
def one_call() -> Iterator[None]:
    """For a call whose result is in memory. One inside another shares the outer one's work."""
    token = _done.set(_done.get() if in_one_call() else {})
    try:
        yield
    finally:
        _done.reset(token)


def in_one_call() -> bool:
    return _done.get() is not None


def once(name: Hashable, inputs: Iterable[object], work: Callable[[], T]) -> T:
    """``work()``, unless this call has done it for these very objects. Do not change the result."""
    done = _done.get()
    if done is None:
        return work()
    inputs = tuple(inputs)
    key = name, *map(id, inputs)
    if key not in done:
        done[key] = work(), inputs  # which are kept, so that no other object takes their id
    return done[key][0]

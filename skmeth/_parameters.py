"""Checks of parameter values, with messages that say what is allowed."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def check_option(name: str, value: object, options: Collection[object]) -> None:
    if not isinstance(value, str | bool | None) or value not in options:
        allowed = ", ".join(map(repr, options))
        raise ValueError(f"{name}={value!r} is not valid. Use one of {allowed}.")


def check_between(
    name: str, value: object, low: float, high: float = np.inf, *, closed: bool = False
) -> None:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (closed and number in (low, high)):
            return
    span = f"from {low} to {high}" if closed else f"above {low} and below {high}"
    raise ValueError(f"{name}={value!r} is not valid. Give a number {span}.")


def check_whole(name: str, value: object, low: int, high: float = np.inf) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        raise ValueError(f"{name}={value!r} is not valid. Give a whole number {span}.")


def one_or_many(values: Iterable[T]) -> list[T]:
    """The values as a list; a lone number is taken for a list of one."""
    return list(values) if isinstance(values, Iterable) else [values]

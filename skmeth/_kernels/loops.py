"""Compile loops that pass many arrays between small functions.

They allocate nothing: their callers pass in the arrays to fill. So numba need not count references
to arrays, which in a loop over reads or windows takes as long as the work, or longer.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def loop(func: F) -> F:
    """A function that Python calls. It runs free of the GIL."""
    compiled = numba.njit(func, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles anew
        compiled.enable_caching()
    return cast(F, compiled)


def step(func: F) -> F:
    """A function that becomes part of the loops that call it. Python must not call it."""
    return cast(F, numba.njit(func, forceinline=True, no_cpython_wrapper=True, **_OPTIONS))

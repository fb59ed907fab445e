"""Compile loops that pass many arrays between small functions.

They allocate nothing: their callers pass in the arrays to fill. So numba need not count references
to arrays, which in a loop over reads or windows takes as long as the work, or longer.
"""

from typing import cast

import numba

from skmeth._kernels.numerics import F, compile_and_cache

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def loop(func: F) -> F:
    """A function that Python calls. It runs free of the GIL."""
    return compile_and_cache(func, **_OPTIONS)


def step(func: F) -> F:
    """A function that becomes part of the loops that call it. Python must not call it."""
    return cast(F, numba.njit(func, forceinline=True, no_cpython_wrapper=True, **_OPTIONS))

"""exp and log as plain arithmetic, for compiled loops that spend their time on them.

A call to the C library keeps a loop from being vectorised, and these do not. They are exact to
about 1e-15, and have no special cases: no zero, infinity or NaN may go in.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from skmeth._kernels.loops import step

_LOG_2 = math.log(2)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.int64)
_LEAST_POWER = -700.0  # whose exp is still a normal float


def _bit_cast(source: Any, target: Any) -> Any:
    """As ``view`` on a scalar, which numba would have to compile."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(target))

    return intrinsic(lambda _, value: (target(source), emit))


_to_bits, _from_bits = _bit_cast(types.float64, types.int64), _bit_cast(types.int64, types.float64)


@step
def exp(x: float) -> float:
    """Up to x = 709. Under -700 it is that of -700."""
    x = max(x, _LEAST_POWER)
    doublings = np.floor(x / _LOG_2 + 0.5)
    r = x - doublings * _LOG_2
    square = r * r  # Padé's approximant, whose even and odd terms are these
    even = 1 + square * (5 / 44 + square * (1 / 792 + square / 665280))
    odd = r * (1 / 2 + square * (1 / 66 + square / 15840))
    bits = np.int64(np.int32(doublings) + _EXPONENT_BIAS) << _MANTISSA_BITS
    return (even + odd) / (even - odd) * _from_bits(bits)


@step
def log(x: float) -> float:
    """Of a positive, normal float."""
    bits = _to_bits(x)
    doublings = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    near_one = _from_bits(bits - (doublings << _MANTISSA_BITS))
    s = (near_one - 1) / (near_one + 1)  # the log is twice its inverse hyperbolic tangent
    z = s * s
    tail = 1 / 9 + z * (1 / 11 + z * (1 / 13 + z * (1 / 15 + z / 17)))
    return np.int32(doublings) * _LOG_2 + 2 * s * (
        1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * tail)))
    )

"""Sixteen float32 numbers as one value of a compiled loop, which stays in the CPU's registers.

LLVM leaves a loop of 16 turns unvectorised, and a chain's states are that few. Lanes add to and
multiply with each other.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

N_LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), N_LANES)
_FIRST = ir.IntType(32)(0)
_ROW = types.float32[::1]


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


@intrinsic
def load(_: Any, row: Any) -> Any:
    """The first N_LANES numbers of a contiguous float32 vector."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, args[0]), align=4)

    return _LANES(_ROW), generate


@intrinsic
def store(_: Any, row: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[1], _address(context, builder, args[0]), align=4)

    return types.void(_ROW, _LANES), generate


@intrinsic
def each(_: Any, number: Any) -> Any:
    """One number in all lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _pick(builder, builder.insert_element(_VECTOR(None), args[0], _FIRST), [0] * N_LANES)

    return _LANES(types.float32), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (vector,), half = args, N_LANES // 2
        while half:
            halves = (_pick(builder, vector, [*range(at, at + half)]) for at in (0, half))
            vector, half = builder.fadd(*halves), half // 2
        return builder.extract_element(vector, _FIRST)

    return types.float32(_LANES), generate


def _address(context: Any, builder: Any, row: Any) -> Any:
    data = cgutils.create_struct_proxy(_ROW)(context, builder, value=row).data
    return builder.bitcast(data, _VECTOR.as_pointer())


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def typed(_: Any) -> Any:
        return lambda a, b: _LANES if a == b == _LANES else None

    @lower_builtin(operation, Lanes, Lanes)
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")

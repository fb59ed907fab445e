"""Short rows of floats as single values in compiled code, so that no loop need run along them.

A loop over a few dozen quadrature nodes spends longer starting than working, and each one is slow
to compile. A row is a few LLVM vectors, which each processor's back end fits to its registers::

    product = as_rows(array, 24)
    product[i] *= 0.5 * product[j] + 1

Rows have ``+``, ``-``, ``*``, ``/``, ``min`` and ``max``, with each other and with numbers.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

Row: TypeAlias = Any  # exists only in compiled code

# A vector is a cache line, and the widest register: 8 doubles, or 16 singles. A row is whole ones.
_LINE_BYTES = 64
WIDTH = 8
_FLOATS, _INTEGERS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)
_VECTORS = {types.double: _FLOATS, types.float32: ir.VectorType(ir.FloatType(), 2 * WIDTH)}
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023


def zero_rows(*shape: int, dtype: DTypeLike = float) -> np.ndarray:
    """Zeros that start on a cache line. Rows of any other array work too, at half the speed."""
    size, width = math.prod(shape), _LINE_BYTES // np.dtype(dtype).itemsize
    room = np.zeros(size + width, dtype)
    start = -room.ctypes.data // room.itemsize % width
    return room[start : start + size].reshape(shape)


class _RowType(types.Type):
    def __init__(self, dtype: types.Float, length: int) -> None:
        self.number, self.vector = dtype, _VECTORS[dtype]
        self.n_vectors = length // self.vector.count
        super().__init__(f"Row({dtype}, {length})")


class _RowsType(types.Type):
    def __init__(self, array: types.Array, length: int) -> None:
        self.array, self.row = array, _RowType(array.dtype, length)
        super().__init__(f"Rows({array}, {length})")


@register_model(_RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: _RowType) -> None:
        super().__init__(manager, row, ir.ArrayType(row.vector, row.n_vectors))


@register_model(_RowsType)
class _RowsModel(models.ProxyModel):
    def __init__(self, manager: Any, rows: _RowsType) -> None:
        super().__init__(manager, rows)
        self._proxied_model = manager.lookup(rows.array)


@intrinsic(prefer_literal=True)
def as_rows(_: Any, array: Any, length: Any) -> Any:
    """View a C-ordered array of floats by rows. ``length``, a constant, is that of its last axis.

    Indices are not checked, and must not be negative. The view does not keep the array alive.
    """
    fits = array.dtype in _VECTORS and array.layout == "C" and isinstance(length, types.Literal)
    if not fits or length.literal_value % _VECTORS[array.dtype].count:
        return None
    return _RowsType(array, length.literal_value)(array, length), lambda *call: call[-1][0]


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Those of the vectors of ``rows[index]``."""
    rows, index = signature.args[:2]
    array = context.make_array(rows.array)(context, builder, values[0])
    given = [(values[1], index)]
    if isinstance(index, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True))
    at = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    start = cgutils.get_item_pointer(context, builder, rows.array, array, [*at, at[0].type(0)])
    start = builder.bitcast(start, rows.row.vector.as_pointer())
    return [cgutils.gep(builder, start, i) for i in range(rows.row.n_vectors)]


def _vectors(context: Any, builder: Any, value: Any, kind: Any, row: _RowType) -> list[Any]:
    """Those of a row, or of a number in every place."""
    if kind == row:
        return list(cgutils.unpack_tuple(builder, value))
    number, index = context.cast(builder, value, kind, row.number), ir.IntType(32)
    first = builder.insert_element(row.vector(None), number, index(0))
    everywhere = ir.VectorType(index, row.vector.count)(None)
    return [builder.shuffle_vector(first, first, everywhere)] * row.n_vectors


@type_callable(operator.getitem)
def _type_get(_: Any) -> Any:
    return lambda rows, index: rows.row if isinstance(rows, _RowsType) else None


@lower_builtin(operator.getitem, _RowsType, types.Any)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    addresses = _addresses(context, builder, signature, values)
    return cgutils.pack_array(builder, [builder.load(each, align=4) for each in addresses])


@type_callable(operator.setitem)
def _type_set(_: Any) -> Any:
    return lambda rows, index, value: types.none if isinstance(rows, _RowsType) else None


@lower_builtin(operator.setitem, _RowsType, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vectors = _vectors(context, builder, values[2], signature.args[2], signature.args[0].row)
    addresses = _addresses(context, builder, signature, values)
    for vector, address in zip(vectors, addresses, strict=True):
        builder.store(vector, address, align=4)
    return context.get_dummy_value()


def _place_by_place(
    emit: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any
) -> Any:
    """The row of ``emit(builder, *vectors)``, over the vectors of the arguments."""
    given = zip(values, signature.args, strict=True)
    arguments = [_vectors(context, builder, *each, signature.return_type) for each in given]
    return cgutils.pack_array(builder, list(map(partial(emit, builder), *arguments)))


def _define(emit: Callable[[Any, Any, Any], Any], *functions: Any) -> None:
    """Give functions of two values this meaning, if either value is a row."""

    def result(a: Any, b: Any) -> _RowType | None:
        return next((kind for kind in (a, b) if isinstance(kind, _RowType)), None)

    for function in functions:
        type_callable(function)(lambda _: result)
        for kinds in ((_RowType, _RowType), (_RowType, types.Number), (types.Number, _RowType)):
            lower_builtin(function, *kinds)(partial(_place_by_place, emit))


def _choose(comparison: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv, operator.itruediv)
_define(partial(_choose, ">"), max)
_define(partial(_choose, "<"), min)


def _fold(emit: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Join a row's vectors into one, and then its halves, until one number is left."""
    vector = reduce(partial(emit, builder), cgutils.unpack_tuple(builder, values[0]))
    half = width = vector.type.count
    places = ir.VectorType(ir.IntType(32), width)
    while half := half // 2:
        across = places([i ^ half for i in range(width)])
        vector = emit(builder, vector, builder.shuffle_vector(vector, vector, across))
    return builder.extract_element(vector, places.element(0))


@intrinsic
def row_sum(_: Any, row: Any) -> Any:
    return row.number(row), partial(_fold, ir.IRBuilder.fadd)


@intrinsic
def row_max(_: Any, row: Any) -> Any:
    return row.number(row), partial(_fold, partial(_choose, ">"))


@intrinsic
def floor_log2(_: Any, row: Any) -> Any:
    """Of a positive row of doubles, read from its bits."""

    def emit(builder: Any, vector: Any) -> Any:
        biased = builder.lshr(builder.bitcast(vector, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
        return builder.sitofp(builder.sub(biased, _INTEGERS(_EXPONENT_BIAS)), _FLOATS)

    return row(row), partial(_place_by_place, emit)


@intrinsic
def power_of_two(_: Any, row: Any) -> Any:
    """Of doubles that are whole, up to 1023. At -1023, the least allowed, it is 0."""

    def emit(builder: Any, vector: Any) -> Any:
        biased = builder.add(builder.fptosi(vector, _INTEGERS), _INTEGERS(_EXPONENT_BIAS))
        return builder.bitcast(builder.shl(biased, _INTEGERS(_MANTISSA_BITS)), _FLOATS)

    return row(row), partial(_place_by_place, emit)

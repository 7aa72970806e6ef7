"""Arithmetic that the kernels share. All of it is exactly rounded, so a replay agrees on any processor."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_isdr.compiling import inlined

WIDTH = 32  # numbers that `add_products` handles at once
LARGEST = 1e24  # a value beyond this counts as missing, so that sums fit in float32
TINY = 1e-30  # added to divisors, and to averages that would otherwise decay into slow subnormal numbers

_ROW, _INDEX = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)


@inlined
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def limited(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def to_bfloat16(value: float) -> Any:
    """The upper half of its float32, which keeps nearly three digits at any size."""
    return np.uint16((np.float32(value).view(np.uint32) + 0x8000) >> 16)


@inlined
def from_bfloat16(bits: int) -> Any:
    return np.uint32(bits << 16).view(np.float32)


# Most of the time goes on the next two, and numba vectorises neither so short a loop nor an exactly rounded sum.
# Both take contiguous float32 arrays, and offsets into them as if they were flat.


@intrinsic  # type: ignore[untyped-decorator]
def add_products(_: Any, total: Any, at: Any, source: Any, start: Any, scale: Any) -> Any:
    """`total[at : at + WIDTH] += source[start : start + WIDTH] * scale`, where `scale` is a number or a row."""
    by_row = isinstance(scale, types.Array)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = partial(_row, context, builder, signature, arguments)
        if by_row:
            scales = builder.load(row(4, _INDEX(0)), align=4)
        else:
            scales = _pick(builder, builder.insert_element(_ROW(ir.Undefined), arguments[4], _INDEX(0)), [0] * WIDTH)
        products, totals = builder.fmul(builder.load(row(2, arguments[3]), align=4), scales), row(0, arguments[1])
        builder.store(builder.fadd(builder.load(totals, align=4), products), totals, align=4)

    return types.void(total, types.intp, source, types.intp, scale if by_row else types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def dot(_: Any, weights: Any, source: Any, start: Any) -> Any:
    """The sum of `weights[:WIDTH] * source[start : start + WIDTH]`, added half to half."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = partial(_row, context, builder, signature, arguments)
        sums = builder.fmul(builder.load(row(0, _INDEX(0)), align=4), builder.load(row(1, arguments[2]), align=4))
        while half := sums.type.count // 2:
            sums = builder.fadd(_pick(builder, sums, range(half)), _pick(builder, sums, range(half, 2 * half)))
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(weights, source, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def overwrite(_: Any, target: Any, source: Any) -> Any:
    """Copy a structure. An assignment does the same, but takes seconds to compile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.raw_memcpy(builder, *arguments, context.get_constant(types.intp, target.size), 1)

    return types.void(target, target), generate


def _row(context: Any, builder: Any, signature: Any, arguments: Any, argument: int, offset: Any) -> Any:
    kind = signature.args[argument]
    if kind.dtype != types.float32 or kind.layout != "C":
        raise TypeError(f"expected a contiguous float32 array, got {kind}")
    array = context.make_array(kind)(context, builder, arguments[argument])
    return builder.bitcast(builder.gep(array.data, [offset]), _ROW.as_pointer())


def _pick(builder: Any, vector: Any, items: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(items))(list(items)))

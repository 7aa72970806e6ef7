"""Two linear models over hashed combinations of bits: one that keeps what it learned, and one that follows drift.

Every feature is local, so records beyond the range leave the weights within it alone. Each weight has a variance of
its own, as in a Kalman filter with a diagonal covariance: new features take up an error before settled ones do.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_isdr.learners.compiled import Array, Struct, kernel, mix
from stream_isdr.learners.reading import Reader
from stream_isdr.positions import CATEGORY, HASH_BASE

STEADY, QUICK = 0, 1

_PARTNERS = 4  # a part is crossed with this many before it, so appending a field moves no feature
_TRIPLES = 8


class Tiles(NamedTuple):
    table: Array  # per slot: both models' weights, then how much of its first variance each has lost


@kernel
def find_features(reader: Reader, bits: Array, relevance: Array) -> int:
    """List the record's features, and return their number."""
    features, cells = reader.features, reader.cells
    count = _add(features, 0, 0, 1.0, 1.0)
    for number in range(len(cells)):
        part, cell, name = reader.parts[number], cells[number], mix(number, 1)
        weight = relevance[number]
        if not math.isnan(cell.position):
            count = _add_knots(features, count, name, cell.position, weight)
            if not 0 <= cell.position <= 1:  # start from what is known at the edge, which a variance of 0 protects
                count = _add_knots(features, count, name, _within(cell.position), 0.0)
        elif part.kind == CATEGORY:
            count = _add(features, count, mix(name, cell.code), 1.0, 1.0 * weight)
        else:
            triples = min(_TRIPLES, part.set_bits)
            for triple in range(triples):
                lane = triple * part.set_bits // triples
                count = _add(features, count, mix(name, _triple(bits, part, lane)), 1.0, 1.0 * weight / triples)
        partners = min(number, _PARTNERS)
        for other in range(number - partners, number):
            variance = 0.5 * min(weight, relevance[other]) / (partners if 1.0 else 1)
            count = _add_crosses(features, count, mix(name, ~other), cell, cells[other], 8 // partners, variance)
    return count


@kernel
def _add(features: Array, count: int, slot: int, value: float, variance: float) -> int:
    feature = features[count]
    feature.slot, feature.value, feature.variance = slot, value, variance
    return count + 1


@kernel
def _within(position: float) -> float:
    return 0.0 if position < 0 else 1.0 if position > 1 else position


@kernel
def _add_knots(features: Array, count: int, name: int, position: float, weight: float) -> int:
    """Interpolate between the two nearest knots, at four spacings."""
    name += not 0 <= position <= 1
    knots, variance = 2, 1.0 * weight
    for level in range(4):
        knot = math.floor(position * knots)
        share = position * knots - knot
        count = _add(features, count, mix(name, 4 * knot + level), 1 - share, variance)
        count = _add(features, count, mix(name, 4 * knot + 4 + level), share, variance)
        knots, variance = knots * 4, variance * 0.3
    return count


@kernel
def _add_crosses(
    features: Array, count: int, name: int, one: Struct, other: Struct, grids: int, variance: float
) -> int:
    """Cells of shifted grids over two parts, from coarse to fine."""
    if math.isnan(one.position) and math.isnan(other.position):
        return _add(features, count, mix(name + one.code, other.code), 1.0, variance)
    beyond = one.position < 0 or one.position > 1 or other.position < 0 or other.position > 1
    for grid in range(grids):
        lines, shift = 2.0 + 1.5 * grid * (8 // grids), (grid * 0.618 + 0.5) % 1
        row, column = _cell(one.position, one.code, lines, shift), _cell(other.position, other.code, lines, 1 - shift)
        count = _add(features, count, mix(mix(name + grid, row) + beyond, column), 1.0, variance / grids)
        if beyond:
            row = _cell(_within(one.position), one.code, lines, shift)
            column = _cell(_within(other.position), other.code, lines, 1 - shift)
            count = _add(features, count, mix(mix(name + grid, row), column), 1.0, 0.0)
    return count


@kernel
def _cell(position: float, code: int, lines: float, shift: float) -> int:
    return code if math.isnan(position) else math.floor(position * lines + shift)


@kernel
def _triple(bits: Array, part: Struct, first_lane: int) -> int:
    """A hash of the bits in three neighbouring lanes."""
    total = 0
    for column in range(part.first_column, part.first_column + part.set_bits):
        if (bits[column] - part.first_bit - first_lane + part.set_bits) % part.set_bits < 3:
            total = total * HASH_BASE + bits[column] + 1
    return mix(total, first_lane)


@kernel
def add_scores(tiles: Tiles, reader: Reader, count: int, outputs: int, scores: Array) -> None:
    """Add each model's scores to its row. The outputs of a feature lie side by side."""
    table, mask = tiles.table, len(tiles.table) - 1
    for output in range(outputs):
        steady = quick = 0.0
        for index in range(count):
            feature = reader.features[index]
            slot = (feature.slot + output) & mask
            steady += table[slot, STEADY] * feature.value
            quick += table[slot, QUICK] * feature.value
        scores[STEADY, output] += steady
        scores[QUICK, output] += quick


@kernel
def correct(
    tiles: Tiles, reader: Reader, count: int, model: int, output: int, gradient: float, curvature: float, floor: float
) -> None:
    """One Newton step for one output. A weight keeps at least `floor` of its first variance."""
    table, mask, total = tiles.table, len(tiles.table) - 1, 0.0
    for index in range(count):
        feature = reader.features[index]
        total += feature.variance * (1 - table[(feature.slot + output) & mask, 2 + model]) * feature.value**2
    damping = 1 / (1 + curvature * total)
    for index in range(count):
        feature = reader.features[index]
        slot = (feature.slot + output) & mask
        left = 1 - table[slot, 2 + model]
        gain = feature.variance * left * feature.value * damping
        table[slot, model] += gain * gradient
        table[slot, 2 + model] = 1 - max(left * (1 - gain * feature.value * curvature * 1.0), floor)

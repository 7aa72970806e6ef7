"""Growing a forest's trees, one at a time. The splits also show which columns matter.

The trees follow Geurts, Ernst and Wehenkel, "Extremely randomized trees" (2006).
"""

import math
from typing import NamedTuple

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, kernel, pasted
from stream_isdr.learners.kernels.arithmetic import HASH_BITS, hash_pair
from stream_isdr.learners.kernels.forest import NO_ROW, UNIT, Forest, between, row_of, widen_box

LEAST_RELEVANCE = 0.1  # a column that looks useless today may matter tomorrow

_LEAF = 8  # a node with no more records is not split
_SAMPLE = 48  # records on which a split is judged
# Splits tried at a node: a few, and more by the root of its columns times its records, which count up to a limit.
_FEWEST_TRIES, _MORE_TRIES, _LARGE_NODE = 3, 0.15, 256
_FADING = 0.9  # of the columns' gains, with each new tree
_PRIOR_TRIES = 3  # that gained nothing, so that one lucky split does not make a column relevant
_RINGS = 2.0  # lengths of its ring, within which a forest is renewed at the latest
_HALF, _THIRD = HASH_BITS // 2, HASH_BITS // 3  # a hash gives two or three random numbers
_NO_SPLIT = -1.0


class Workspace(NamedTuple):
    rows: Array  # in the order of the nodes
    spare: Array
    starts: Array  # by node: where its rows start and stop
    stops: Array
    counts: Array  # by side of a split, and class. Empty for a numeric target
    residuals: Array  # by voter, for `local`


def new_workspace(rows: int, classes: int) -> Workspace:
    order, spare, starts, stops = np.zeros((4, rows), np.int16)
    return Workspace(order, spare, starts, stops, np.zeros((2, classes), np.int64), np.zeros(rows))


@kernel
def regrow(forest: Forest, work: Workspace, seed: int) -> None:
    """Grow the oldest tree anew, breadth first, from the valid records."""
    tally, rows, trees = forest.tally[0], work.rows, len(forest.nodes)
    tree, valid = tally.trees_grown % trees, tally.added - tally.valid_from
    nodes, held = forest.nodes[tree], min(valid, len(forest.points))
    for column in range(len(forest.lowest) if tree == 0 else 0):
        forest.lowest[column], forest.highest[column] = math.inf, -math.inf
    for age in range(held):
        rows[age] = row_of(forest, age)  # newest first, which splits keep
        if tree == 0:
            widen_box(forest, rows[age])
    work.starts[0], work.stops[0], number, count = 0, held, 0, 1
    while number < count:
        node, start, stop = nodes[number], work.starts[number], work.stops[number]
        middle = start
        may_split = stop - start > _LEAF and count + 2 <= len(nodes)
        if may_split and _choose_split(forest, work, node, start, stop, hash_pair(seed, number)):
            middle = _partition(forest, work, node, start, stop)
        if start < middle < stop:
            node.child = count
            work.starts[count], work.stops[count] = start, middle
            work.starts[count + 1], work.stops[count + 1] = middle, stop
            count += 2
        else:
            node.column, node.child, node.newest = 0, 0, rows[start] if held else NO_ROW
            for index in range(start, stop):
                forest.older[tree, rows[index]] = rows[index + 1] if index + 1 < stop else NO_ROW
        number += 1
    _weigh_columns(forest)
    tally.trees_grown += 1
    tally.next_growth = tally.added + 1 + int(min(valid * tally.renewal, len(forest.points) * _RINGS)) // trees


@pasted
def _partition(forest: Forest, work: Workspace, node: Struct, start: int, stop: int) -> int:
    rows, spare, middle, moved = work.rows, work.spare, start, 0
    column, low, high = np.uint64(node.column), node.low, node.high
    for index in range(start, stop):
        row = rows[np.uint64(middle)] = spare[np.uint64(moved)] = rows[np.uint64(index)]
        inside = between(low, forest.points[np.uint64(row), column], high)
        moved += inside
        middle += 1 - inside
    for index in range(moved):
        rows[np.uint64(middle + index)] = spare[index]
    return middle


@inlined
def _below(draw: int, bits: int, limit: int) -> int:
    """A number below `limit`, from the lowest `bits` of a hash."""
    return (draw & (1 << bits) - 1) * int(limit) >> bits


@pasted
def _choose_split(forest: Forest, work: Workspace, node: Struct, start: int, stop: int, seed: int) -> bool:
    """The best of a few random splits, if the records' targets differ."""
    rows, examples, columns, size = work.rows, forest.examples, forest.points.shape[1], stop - start
    index, first = start + 1, examples[rows[start]].target
    while index < stop and examples[rows[index]].target == first:
        index += 1
    if index == stop or columns == 0:
        return False
    best, stride = _NO_SPLIT, 1 + size // _SAMPLE
    for attempt in range(_FEWEST_TRIES + int(_MORE_TRIES * math.sqrt(columns * min(size, _LARGE_NODE)))):
        draw = hash_pair(seed, attempt)
        column, rival = _below(draw, _HALF, columns), _below(draw >> _HALF, _HALF, columns)
        if attempt & 1 and forest.relevance[rival] > forest.relevance[column]:
            column = rival
        draw = hash_pair(draw, 0)
        low = forest.points[rows[start + _below(draw, _THIRD, size)], column]
        high = forest.points[rows[start + _below(draw >> _THIRD, _THIRD, size)], column]
        if forest.spans[column] == 1 and draw >> HASH_BITS - 1:  # one category against the rest, or else a random half
            high = low
        else:
            cut = min(low, high) + abs(high - low) * (draw >> 2 * _THIRD) / (1 << _THIRD)
            low, high = np.float32(-math.inf), np.float32(cut)
        if work.counts.shape[1]:
            gain, chance = gini_gain(forest, work, column, low, high, start, stop, stride)
        else:
            gain, chance = variance_gain(forest, work, column, low, high, start, stop, stride)
        if gain != _NO_SPLIT and size >= 2 * _LEAF:
            forest.gains[column] += (gain - chance) * stride
            forest.tries[column] += 1
        if gain > best:
            best, node.column, node.low, node.high = gain, column, low, high
    return best != _NO_SPLIT


@inlined
def variance_gain(
    forest: Forest, work: Workspace, column: int, low: float, high: float, start: int, stop: int, stride: int
) -> tuple[float, float]:
    """What a split gains, and what a meaningless one would."""
    origin = forest.examples[work.rows[start]].target
    count = inside = 0
    total = total_inside = squares = 0.0
    for index in range(start, stop, stride):
        row = np.uint64(work.rows[np.uint64(index)])
        target, goes = forest.examples[row].target - origin, between(low, forest.points[row, np.uint64(column)], high)
        count, inside = count + 1, inside + goes
        total, total_inside, squares = total + target, total_inside + goes * target, squares + target * target
    if not 0 < inside < count:
        return _NO_SPLIT, 0.0
    gain = (total_inside - total * inside / count) ** 2 * count / (inside * (count - inside))
    return gain, (squares - total * total / count) / (count - 1)


@inlined
def gini_gain(
    forest: Forest, work: Workspace, column: int, low: float, high: float, start: int, stop: int, stride: int
) -> tuple[float, float]:
    counts, examples = work.counts, forest.examples
    count = inside = squares = squares_inside = squares_outside = 0
    for index in range(start, stop, stride):
        row = np.uint64(work.rows[np.uint64(index)])
        goes = between(low, forest.points[row, np.uint64(column)], high)
        counts[np.uint64(goes), np.uint64(int(examples[row].target))] += 1
        count, inside = count + 1, inside + goes
    for index in range(min(count, counts.shape[1])):  # over the classes or over the records, whichever are fewer
        label = index if counts.shape[1] <= count else int(examples[work.rows[start + index * stride]].target)
        squares += (counts[0, label] + counts[1, label]) ** 2
        squares_outside += counts[0, label] ** 2
        squares_inside += counts[1, label] ** 2
        counts[0, label] = counts[1, label] = 0
    if not 0 < inside < count:
        return _NO_SPLIT, 0.0
    gain = squares_inside / inside + squares_outside / (count - inside) - squares / count
    return max(gain, 0.0), (count - squares / count) / (count - 1)


@pasted
def _weigh_columns(forest: Forest) -> None:
    relevance, total = forest.relevance, 0.0
    for column in range(len(relevance)):
        relevance[column] = math.sqrt(max(forest.gains[column], 0.0) / (forest.tries[column] + _PRIOR_TRIES))
        total += relevance[column]
        forest.gains[column] *= _FADING
        forest.tries[column] *= _FADING
    for column in range(len(relevance)):
        share = relevance[column] * len(relevance) / total if total else 1.0
        relevance[column] = LEAST_RELEVANCE + (1 - LEAST_RELEVANCE) * share
        forest.scales[column] = relevance[column] * UNIT / forest.spans[column]

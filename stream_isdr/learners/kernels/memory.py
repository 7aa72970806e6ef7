"""The long-term memory: which records it takes, and when the stream has returned to them."""

import math
from typing import Any

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, kernel, pasted
from stream_isdr.learners.kernels import forest
from stream_isdr.learners.kernels.arithmetic import HASH_BITS, hash_pair
from stream_isdr.learners.kernels.forest import LEAF_VOTERS, NO_ROW, UNIT, Forest
from stream_isdr.learners.kernels.lateness import FOLLOWS_ON, MOST_DOUBT
from stream_isdr.learners.kernels.mixing import JUMPED, RETURNED, USUAL, USUAL_RECORDS
from stream_isdr.learners.kernels.tiles import region_of
from stream_isdr.learners.kernels.view import View, is_number

_NEAREST_SHARE = 1 / 8  # of the mean distance, which even an exact match counts as
_SOFTENING = 3.0  # typical distances of the voters, so that it suits a regime of any scale
NOVELTY_CHECKS = 8  # one record in this many is measured against the whole memory, which bounds the cost

_JUMP, _LEAST_JUMP = 4.0, 0.01  # a jump is this many usual steps, and this share of a range more
_ALLOWANCE = 0.03  # usual errors a record, which the memory may cost a stream that comes in order
_DOUBT_RATE, _MOST_EXCESS = 0.02, 10.0  # it takes some tens of bad answers to close the memory, and no single one does
_FAR = 1.5  # times the usual distance to the nearest recent record, before the memory is measured too
_LEAP, _LEAST_LEAP = 2.5, 0.004  # as for a jump
_LEAP_CLOSER = 10.0  # how much closer than the last record the nearest must then be
_FIRST_LABELS = 10  # are left out, as nothing can yet tell whether one of them is wild
_MARGIN = 0.25  # ranges outside the recent records, from which a column counts in full
_STRANGE = 0.9  # of the recent records' distance in those columns
_MOST_SEARCHED = 256  # records of a leaf
_AFTER_CHANGE = 100  # records after a change of concept, in which the few recent ones know better, however far
_INTACT = 1.5  # times their first loss, within which the tiles count as not having forgotten
_CLEAR = 0.025  # of a numeric target's spread: errors below it are more from the buckets than from noise
_HASTE = 16  # rows by which the next tree comes sooner, when no tree tells a new record from the one before
_NOVEL, _LEAST_NOVELTY = 3.0, 0.01  # as for a jump, by the distance to the memory


@pasted
def situation(
    recent: Forest, memory: Forest, view: View, totals: Struct, latest: Struct, margins: tuple[float, float]
) -> int:
    """Once the recent voters are weighed. For `RETURNED`, the memory's are then weighed too.

    `margins` are how many times closer than the recent records the memory must be: if those are far, and if not.
    """
    step = latest.step
    nearest, jumped = recent.tally[0].nearest, step > _JUMP * totals.usual_step + _LEAST_JUMP
    is_far = nearest > (_FAR if jumped else _JUMP) * totals.usual_nearest or forest.is_outside(recent, view)
    is_leap = _is_leap(view, totals, step, nearest)
    has_changed = totals.changed_at and totals.learned - totals.changed_at < _AFTER_CHANGE
    follows_on = latest.prompt_odds * (1 + totals.memory_doubt) >= FOLLOWS_ON
    latest.otherwise = JUMPED if jumped else USUAL
    held = min(recent.tally[0].added, len(recent.points))
    may_be_old = (is_far or latest.prompt_odds < 1) and totals.serial > held
    if (may_be_old or is_leap) and not (follows_on or has_changed):
        outside = _distance_outside(recent, view, recent.points, forest.row_of(recent, 0))
        serial = search_leaves(memory, recent, view, np.bool_(False))
        is_sparse = memory.tally[0].voters < len(memory.nodes)  # thinning can empty the leaves of old trees
        if is_sparse or (outside and _has_strange_voters(memory, recent, view, outside)):
            serial = search_leaves(memory, recent, view, np.bool_(True))
        is_old = totals.serial - serial > held
        closer = margins[0] if is_far else margins[1]
        remoteness, nearest = memory.tally[0].nearest, nearest + outside
        if (is_old and closer * remoteness < nearest) or _is_leap(view, totals, step, remoteness):
            forest.weigh_voters(memory, _SOFTENING * _typical_distance(memory))
            # The less the memory leads by, the more say the recent records keep.
            latest.lateness *= min(closer * remoteness / nearest, 1.0) ** 2 if nearest else 0.0
            return RETURNED
    return int(latest.otherwise)


@inlined
def judge(totals: Struct, excess: float) -> None:
    """After each label, by how many usual errors the memory made the answer worse.

    A machine that merely changes its load can look like an old season. The more such answers cost, the clearer the
    fields must show a break in the stream before the memory is asked.
    """
    rise = _DOUBT_RATE * (min(max(excess, -_MOST_EXCESS), _MOST_EXCESS) - _ALLOWANCE)
    totals.memory_doubt = min(max((1 + totals.memory_doubt) * (1 + rise) - 1, 0.0), MOST_DOUBT)


@inlined
def _is_leap(view: View, totals: Struct, step: float, nearest: float) -> bool:
    """Whether the record is back along a slow path beyond a range, where the other experts know only the far end."""
    return step > max(_LEAP * totals.usual_step + _LEAST_LEAP, _LEAP_CLOSER * nearest) and region_of(view) != 0


@inlined
def _distance_outside(recent: Forest, view: View, points: Array, row: int) -> float:
    """Over the columns in which the record is far outside the recent ones. They mark a regime, however irrelevant."""
    total = 0.0
    for column in range(len(view.point)):
        own, span = view.point[column], recent.spans[column]
        inside = forest.between(recent.lowest[column] - _MARGIN * span, own, recent.highest[column] + _MARGIN * span)
        if not inside and is_number(own) == is_number(points[row, column]):  # a record may be older than the column
            total += min(abs(points[row, column] - own), span) / span
    return total / max(1, len(view.point))


@pasted
def _has_strange_voters(memory: Forest, recent: Forest, view: View, outside: float) -> bool:
    """Whether many are no closer in the marking columns than recent records, as if a regime is too rare for a split."""
    strange = 0
    for index in range(memory.tally[0].voters):
        strange += _distance_outside(recent, view, memory.points, memory.voters[index].row) > _STRANGE * outside
    return 2 * strange > memory.tally[0].voters  # type: ignore[no-any-return]


@kernel
def search_leaves(memory: Forest, recent: Forest, view: View, everywhere: Any) -> int:
    """Choose the nearest records of each leaf as voters, as the newest may all lie at one end of a large one.

    `everywhere` takes the whole memory for one leaf. Returns the serial of the nearest of all.
    """
    tally, voters = memory.tally[0], memory.voters
    count, total, tally.nearest = 0, 0.0, math.inf
    for tree in range(1 if everywhere else len(memory.nodes)):
        row = tally.added - 1 if everywhere else np.int64(memory.nodes[tree, memory.leaves[tree]].newest)
        first, searched = count, 0
        while row != NO_ROW and (everywhere or searched < _MOST_SEARCHED):
            distance, place = forest.distance(memory, view, memory.points, row), count  # type: ignore[arg-type]
            distance += _distance_outside(recent, view, memory.points, row)  # type: ignore[arg-type]
            if count - first < LEAF_VOTERS:
                count += 1
                voters[place].distance = math.inf
            else:
                place = first
                for index in range(first, count):
                    place = index if voters[index].distance > voters[place].distance else place
            if distance < voters[place].distance:
                voters[place].row, voters[place].distance, tally.nearest = row, distance, min(tally.nearest, distance)
            row, searched = row - 1 if everywhere else np.int64(memory.older[tree, row]), searched + 1
        for index in range(first, count):
            voters[index].share = memory.examples[voters[index].row].weight / (count - first)
            total += voters[index].share
    serial, tally.voters = 0, count
    for index in range(count):
        voters[index].share /= total
        serial = memory.examples[voters[index].row].serial if voters[index].distance == tally.nearest else serial
    return serial


@pasted
def _typical_distance(memory: Forest) -> float:
    """A harmonic mean over the voters, so that neither the far ones of an old tree nor an exact match decide it."""
    mean = inverse = 0.0
    for index in range(memory.tally[0].voters):
        mean += memory.voters[index].share * memory.voters[index].distance
    for index in range(memory.tally[0].voters):
        inverse += memory.voters[index].share / (memory.voters[index].distance + mean * _NEAREST_SHARE + 1 / UNIT)
    return 1 / inverse


@inlined
def steady_share(steady_loss: float, first_loss: float, memory_loss: float, spread: float) -> float:
    """The steady tiles' say in a returned record, by squared errors on the remembered ones round it.

    Where there is little noise, tiles that do as well on those as the model first did know more than a sample does.
    """
    rival = max(memory_loss, min(_INTACT * first_loss, (_CLEAR * spread) ** 2))
    if not rival:
        return 0.0
    ratio = (steady_loss / rival) ** 2
    return 1 / (1 + ratio * ratio)


@pasted
def _novelty(memory: Forest, view: View, totals: Struct) -> float:
    """The record's distance from the memory if that is unusual, and otherwise 0."""
    if totals.serial % NOVELTY_CHECKS or not memory.tally[0].voters:
        return 0.0
    forest.measure_voters(memory, view)
    nearest, limit = memory.tally[0].nearest, _NOVEL * totals.usual_remoteness + _LEAST_NOVELTY
    totals.usual_remoteness += (min(nearest, limit) - totals.usual_remoteness) / USUAL_RECORDS
    return float(nearest) if nearest > limit else 0.0


@pasted
def offer(memory: Forest, view: View, totals: Struct, row: Array, example: Struct) -> None:
    """A review makes room before the memory is full."""
    example.novelty = _novelty(memory, view, totals)
    example.draw = hash_pair(example.serial + 1, 0) / (1 << HASH_BITS)
    if example.serial >= _FIRST_LABELS and (example.novelty or example.draw < totals.admission):
        is_alongside, last = True, forest.row_of(memory, 0)
        for tree in range(len(memory.nodes)):
            is_alongside &= memory.nodes[tree, memory.leaves[tree]].newest == last
        memory.tally[0].next_growth -= _HASTE * is_alongside
        memory.examples[forest.add(memory, view, row)] = example

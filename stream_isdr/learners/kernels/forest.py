"""A ring of labelled records, indexed by randomised trees that find the ones most like a new record.

A model has two: one of its last records, and its long-term memory. Trees are grown by `growing`; in between, new
records join their leaves.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_isdr.compiling import Array, inlined, kernel
from stream_isdr.learners.kernels.view import CATEGORY, View

EXAMPLE = np.dtype(
    [
        ("target", np.float64),  # as it was learned: a class's number, or measured from the origin and drawn in if wild
        ("line_error", np.float64),  # the linear model's, when the record came
        ("weight", np.float64),
        ("label", np.float64),  # as it was given
        ("loss", np.float64),  # of the prediction that was made for it
        ("novelty", np.float64),  # its distance from all in the long-term memory, if that was unusual; otherwise 0
        ("draw", np.float64),  # its place in the memory's even sample, from 0 to 1
        ("serial", np.int64),  # how many labels came before it
        ("owner", np.int64),  # its key's slot
    ]
)
# Points from `low` to `high` go to the second of a branch's two children. A leaf has child 0, and its `newest` row.
NODE = np.dtype(
    [("column", np.int16), ("child", np.int16), ("newest", np.int32), ("low", np.float32), ("high", np.float32)]
)
VOTER = np.dtype(
    [
        ("row", np.int64),
        ("share", np.float64),  # each leaf has an equal say
        ("distance", np.float64),
        ("closeness", np.float64),  # a share that favours the nearest
    ]
)
TALLY = np.dtype(
    [
        ("added", np.int64),
        ("valid_from", np.int64),  # earlier records are from another concept
        ("unindexed", np.int64),  # rows that Python has put in place
        ("trees_grown", np.int64),
        ("next_growth", np.int64),
        ("renewal", np.float64),  # all trees are renewed while the records grow by this share
        ("voters", np.int64),  # of the last search
        ("nearest", np.float64),
    ]
)
NO_ROW = -1
LEAF_VOTERS = 8  # the most from one leaf
UNIT = 1 << 20  # of a range: distances are added up as integers, which the compiler may do in any order


class Forest(NamedTuple):
    rows: Array
    points: Array  # the rows as the view reads them
    examples: Array  # of EXAMPLE
    nodes: Array  # of NODE, by tree
    older: Array  # by tree and row: the next row in the same leaf
    tally: Array  # one TALLY
    gains: Array  # by column: what its splits have gained of late
    tries: Array  # by column: how many were tried
    relevance: Array  # by column; 1 on average
    lowest: Array  # by column: the box round the points, since the first tree was last grown
    highest: Array
    spans: Array  # by column: the most that two points count as apart
    scales: Array  # by column: what each bucket between them counts, in UNIT
    leaves: Array  # by tree: where the last record fell
    voters: Array  # of VOTER: the newest records there


def new_forest(columns: Array, width: int, rows: int, trees: int, renewal: float) -> Forest:
    """`rows` is a power of two, and `width` is the length of each."""
    spans = np.where(columns["kind"] == CATEGORY, 1, columns["span"].clip(2)).astype(np.float32)
    nodes = np.zeros((trees, rows // 2), NODE)
    nodes["newest"][:, 0] = NO_ROW
    tally = np.zeros(1, TALLY)
    tally["renewal"] = renewal
    return Forest(
        rows=np.zeros((rows, width)),
        points=np.zeros((rows, len(columns)), np.float32),
        examples=np.zeros(rows, EXAMPLE),
        nodes=nodes,
        older=np.zeros((trees, rows), np.int16),
        tally=tally,
        gains=np.zeros(len(columns)),
        tries=np.zeros(len(columns)),
        relevance=np.ones(len(columns)),
        lowest=np.zeros(len(columns), np.float32),
        highest=np.zeros(len(columns), np.float32),
        spans=spans,
        scales=UNIT / spans,
        leaves=np.zeros(trees, np.int64),
        voters=np.zeros(trees * LEAF_VOTERS, VOTER),
    )


@inlined
def between(low: float, point: float, high: float) -> int:
    return int((low <= point) & (point <= high))


@inlined
def row_of(forest: Forest, age: int) -> int:
    """Where the record is that came `age` before the newest."""
    return (forest.tally[0].added - 1 - age) & len(forest.points) - 1  # type: ignore[no-any-return]


@kernel
def find_voters(forest: Forest, view: View, most: int) -> None:
    """List the newest valid records, up to `most`, in each leaf of the row that `view` has read."""
    trees, point, leaves, tally = len(forest.nodes), view.point, forest.leaves, forest.tally[0]
    for tree in range(trees):
        leaves[tree] = 0
    moving = len(point) > 0
    while moving:  # all trees in step, so that their memory reads overlap
        moving = False
        for tree in range(trees):
            node = forest.nodes[tree, np.uint64(leaves[tree])]
            child = node.child + between(node.low, point[np.uint64(node.column)], node.high)
            leaves[tree] = child if node.child else leaves[tree]
            moving |= node.child > 0
    count, total = 0, 0.0
    mask, newest, valid = len(forest.points) - 1, tally.added - 1, tally.added - tally.valid_from
    for tree in range(trees):
        first, row, age = count, forest.nodes[tree, leaves[tree]].newest, -1
        # A row that has been overwritten since it was linked shows by being younger than the one before.
        while row != NO_ROW and count - first < most and age < (newest - row) & mask < valid:
            age, forest.voters[count].row = (newest - row) & mask, row
            count, row = count + 1, forest.older[tree, np.uint64(row)]
        for index in range(first, count):
            voter = forest.voters[np.uint64(index)]
            voter.share = forest.examples[np.uint64(voter.row)].weight / (count - first)
            total += voter.share
    for index in range(count):
        forest.voters[index].share *= 1 / total
    tally.voters = count


@inlined
def distance(forest: Forest, view: View, points: Array, row: int) -> float:
    """From the record to one of `points`: the mean over the columns, in ranges, weighted by their relevance here."""
    total = 0
    for index in range(len(view.point)):
        apart = min(abs(points[np.uint64(row), index] - view.point[index]), forest.spans[index])
        total += np.int32(apart * forest.scales[index])  # type: ignore[assignment]
    return total * (1 / UNIT / max(1, len(view.point)))


@kernel
def measure_voters(forest: Forest, view: View) -> None:
    tally, nearest = forest.tally[0], math.inf
    for index in range(tally.voters):
        voter = forest.voters[index]
        voter.distance = distance(forest, view, forest.points, voter.row)
        nearest = min(nearest, voter.distance)
    tally.nearest = nearest


@kernel
def weigh_voters(forest: Forest, softening: float) -> None:
    """Closeness falls with the fourth power of the distance, once `softening` is added to each."""
    tally, nearest, total = forest.tally[0], forest.tally[0].nearest, 0.0
    for index in range(tally.voters):
        voter = forest.voters[index]
        ratio = (nearest + softening) / (voter.distance + softening)
        voter.closeness = (ratio * ratio) * (ratio * ratio) * forest.examples[np.uint64(voter.row)].weight
        total += voter.closeness
    for index in range(tally.voters):
        forest.voters[index].closeness *= 1 / total


@inlined
def widen_box(forest: Forest, row: int) -> None:
    for column in range(len(forest.lowest)):
        forest.lowest[column] = min(forest.lowest[column], forest.points[np.uint64(row), column])
        forest.highest[column] = max(forest.highest[column], forest.points[np.uint64(row), column])


@inlined
def is_outside(forest: Forest, view: View) -> bool:
    inside = 0
    for column in range(len(view.point)):
        inside += between(forest.lowest[column], view.point[column], forest.highest[column])
    return inside < len(view.point)


@kernel
def add(forest: Forest, view: View, row: Array) -> int:
    """Put the row in the leaves that `find_voters` found. Returns its place, where the caller fills in the example."""
    forest.tally[0].added += 1
    place = row_of(forest, 0)
    for index in range(len(row)):
        forest.rows[place, index] = row[index]
    for index in range(len(view.point)):
        forest.points[place, index] = view.point[index]
    widen_box(forest, place)
    for tree in range(len(forest.nodes)):
        leaf = forest.nodes[tree, forest.leaves[tree]]
        forest.older[tree, place], leaf.newest = leaf.newest, place
    return place

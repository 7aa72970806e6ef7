"""Each kernel beside a plain NumPy version of what it should compute.

Kernels that only compiled code may call run here as the Python that they are written in.
"""

import sys

import numpy as np
import pytest
from numba.extending import is_jitted

from stream_isdr.encoders.buckets import WideningBuckets
from stream_isdr.learners.kernels import (
    arithmetic,
    classification,
    forest,
    growing,
    lateness,
    linear,
    local,
    memory,
    mixing,
    profiles,
    regression,
    tiles,
    view,
)

SPAN = 480
PRIORS = regression.PRIORS


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    """Structured arrays become record arrays in `recorded`, so that fields are attributes as in numba."""
    for module in [each for name, each in sys.modules.items() if name.startswith("stream_isdr.learners.kernels.")]:
        for name, value in list(vars(module).items()):
            if is_jitted(value):
                monkeypatch.setattr(module, name, value.py_func)
    for module in (tiles, growing, lateness, memory):
        monkeypatch.setattr(module, "hash_pair", plain_hash)


def plain_hash(first, second):
    mixed = (int(first) * 0x9E3779B97F4A7C15 ^ int(second)) * 0xBF58476D1CE4E5B9 % 2**64
    return (mixed ^ mixed >> 32) * 0x94D049BB133111EB % 2**64 >> 16


def recorded(arrays):
    return type(arrays)(*(each.view(np.recarray) if each.dtype.names else each for each in arrays))


def numbers(count):
    """A view of numbers whose range is 0 to 1."""
    columns = np.zeros(count, view.COLUMN)
    columns["start"], columns["kind"], columns["span"] = 2 * np.arange(count), view.SCALAR, SPAN
    columns["per_unit"], columns["doubling"] = SPAN, 160
    return recorded(view.new_view(columns))


def seen(values, own=None):
    own = own or numbers(len(values))
    view.read(own, np.repeat(values, 2).astype(float))
    return own


def grown(points, targets, classes=0):
    own = numbers(points.shape[1])
    trees = recorded(forest.new_forest(own.columns, 2 * points.shape[1], 128, 2, 1.0))
    for point, target in zip(points, targets, strict=True):
        forest.find_voters(trees, seen(point, own), 0)
        example = trees.examples[forest.add(trees, own, np.repeat(point, 2))]
        example.target, example.weight = target, 1.0
    work = growing.new_workspace(128, classes)
    for seed in range(2):
        growing.regrow(trees, work, seed)
    return trees, work


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_hash_is_pinned():
    with np.errstate(over="ignore"):
        assert [arithmetic.hash_pair(n, 7) for n in (0, 1, 2**40)] == [plain_hash(n, 7) for n in (0, 1, 2**40)]


def test_softmax(random):
    scores, found = random.normal(0, 3, 6), np.zeros(6)
    arithmetic.softmax(scores, 6, found)
    assert found == pytest.approx(np.exp(scores) / np.exp(scores).sum(), abs=1e-4)


def test_reading_agrees_with_the_encoders_buckets():
    buckets = WideningBuckets(0.0, SPAN, SPAN, 160)
    for wanted in (-5000, -961, -960, 0, 17, 480, 1440, 1441, 3000):
        centre = buckets.centre(wanted)
        cell = seen([centre]).cells[0]
        assert cell.position == wanted / SPAN
        assert cell.value == pytest.approx(2 * centre - 1 if abs(centre) < 2**19 else np.sign(centre))
    named = seen([view.as_name(2**48 - 1)])
    assert named.cells[0].name == 2**48 - 1 and np.isnan(named.cells[0].position) and not view.is_number(named.point[0])


def test_the_linear_model_is_ridge_regression(random):
    points, targets, line = random.integers(SPAN, size=(40, 3)) / SPAN, random.normal(size=40), linear.new_linear(3, 1)
    prior, score = line.covariance[0].copy(), np.zeros(1)
    for point, target in zip(points, targets, strict=True):
        linear.score(line, seen(point), 1, True, score)
        linear.update(line, target - score, 1, 0.5, 0.0)
    inputs = np.c_[np.ones(40), 2 * points - 1]
    assert line.weights[0] == pytest.approx(
        np.linalg.solve(inputs.T @ inputs + 0.5 * np.linalg.inv(prior), inputs.T @ targets)
    )


def test_a_mixture_is_ridge_regression_from_its_first_weights(random):
    first = random.normal(size=(1, 4))
    mixer, inputs, targets = mixing.new_mixer(1, first, np.full((1, 4), 0.3)), random.normal(size=(30, 4)), np.ones(30)
    for row, target in zip(inputs, targets, strict=True):
        mixer.inputs[:] = row
        mixing.update(mixer, 0, 4, target - mixer.weights[0] @ row, 2.0, 0.0)
    change = np.linalg.solve(inputs.T @ inputs + 2 / 0.3 * np.eye(4), inputs.T @ (targets - inputs @ first[0]))
    assert mixer.weights[0] == pytest.approx(first[0] + change)


@pytest.mark.parametrize(("lead", "say"), [(-5.0, 0.0), (1.0, 0.375)])
def test_the_weights_move_to_the_late_ones_and_then_to_those_that_notes_taught(random, lead, say):
    first = random.normal(size=(mixing.MIXTURES, 4))
    mixer = recorded(mixing.new_mixer(1, first, np.ones_like(first)))
    mixer.latest.situation, mixer.latest.lateness, mixer.totals.late_lead = mixing.JUMPED, 0.25, lead
    mixing.choose_weights(mixer, 0.75)
    plain = 0.75 * first[mixing.JUMPED] + 0.25 * first[mixing.LATE]
    assert mixer.chosen == pytest.approx((1 - say) * plain + say * first[mixing.NOTED])


def test_the_doubt_in_the_memory_compounds_its_cost_beyond_the_allowance(random):
    totals, costs = np.zeros(1, mixing.TOTALS).view(np.recarray)[0], random.uniform(1, 12, 20)
    for cost in costs:
        memory.judge(totals, cost)
    assert 1 + totals.memory_doubt == pytest.approx(np.prod(1 + 0.02 * (costs.clip(max=10) - 0.03)))
    for _ in range(10_000):
        memory.judge(totals, 0.0)
    assert totals.memory_doubt == 0


def test_scores_are_mixed_by_their_weights(random):
    weights, scores, found = (
        random.normal(size=regression.EXPERTS),
        random.normal(size=(regression.EXPERTS, 3)),
        np.zeros(3),
    )
    assert regression.mix(weights, scores) == pytest.approx(scores[0, 0] + weights @ (scores[:, 0] - scores[0, 0]))
    classification.mix(weights, scores, 3, found)
    assert found == pytest.approx(np.exp(weights @ scores) / np.exp(weights @ scores).sum(), abs=1e-4)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 9])
def test_the_feature_buffer_is_just_large_enough_for_the_worst_record(count):
    own = seen([2.0] * count)
    table = recorded(tiles.new_tiles(own.columns, 128))
    assert tiles.find_features(table, own, np.zeros(0), np.ones(count), PRIORS) == len(table.features)


def test_tiles_take_a_diagonal_kalman_step():
    own, scores = seen([0.3, 0.8]), np.zeros((2, 1))
    table = recorded(tiles.new_tiles(own.columns, 1 << 18))
    count = tiles.find_features(table, own, np.zeros(0), np.ones(2), PRIORS)
    tiles.update(table, own, count, 0, tiles.Step(6.0, 2.0, 0.0), tiles.Step(0.5, 0.5, 0.0))
    tiles.score(table, own, count, 1, scores)
    features = table.features[:count]
    variance = (features.variance * features.value**2).sum()
    assert scores[:, 0] == pytest.approx([3 * variance / (variance + 1 / 2), variance / (variance + 2)])


def test_profiles_are_weighted_moments_and_rank_as_gaussians(random):
    points = np.rint((random.normal(0, 0.08, (80, 2)) + [[0.3], [0.6]] * 40) * SPAN) / SPAN
    weights, table, scores = random.uniform(0.5, 2, 80), profiles.new_profiles(2, 2), np.zeros(2)
    for number, point in enumerate(points):
        profiles.update(table, seen(point), number % 2, weights[number])
    mean = np.average(points[::2], axis=0, weights=weights[::2])
    assert table[1, :, profiles.MEAN] == pytest.approx(mean)
    assert table[1, :, profiles.VARIANCE] == pytest.approx(np.average((points[::2] - mean) ** 2, 0, weights[::2]))
    profiles.score(table, seen([0.35, 0.3]), 2, scores)
    assert scores[0] == 0 > scores[1]


def test_voters_share_a_leaf_and_are_weighed_by_distance(random):
    points = random.uniform(size=(100, 3))
    trees, _ = grown(points, points[:, 0])
    own = seen(points[17])
    forest.find_voters(trees, own, forest.LEAF_VOTERS)
    forest.measure_voters(trees, own)
    forest.weigh_voters(trees, 0.03)
    voters = trees.voters[: trees.tally[0].voters]
    distances = (abs(points[voters.row] - points[17]) * trees.relevance).mean(axis=1)
    assert (voters.row == 17).sum() == 2 and voters.share.sum() == pytest.approx(1)
    assert voters.distance == pytest.approx(distances, abs=1e-5)
    assert voters.closeness == pytest.approx((distances + 0.03) ** -4 / ((distances + 0.03) ** -4).sum(), rel=1e-3)
    assert regression.vote(trees, True) == pytest.approx(voters.closeness @ points[voters.row, 0])
    assert trees.relevance.argmax() == 0


@pytest.mark.parametrize("classes", [0, 3])
def test_the_gain_of_a_split(random, classes):
    points, targets = random.uniform(size=(40, 1)), random.integers(3, size=40)
    trees, work = grown(points, targets, classes)
    gain = growing.gini_gain if classes else growing.variance_gain
    columns, left = np.eye(3)[targets] if classes else targets[:, None], points[:, 0] <= 0.4

    def impurity(values):
        return len(values) * values.var(axis=0).sum()

    expected = impurity(columns) - impurity(columns[left]) - impurity(columns[~left])
    assert gain(trees, work, 0, -np.inf, 0.4 * SPAN, 0, 40, 1) == pytest.approx((expected, impurity(columns) / 39))


def test_the_memory_finds_the_nearest_of_a_large_leaf_and_fits_a_line_through_them():
    points = np.linspace(0, 1, 100)[:, None]
    trees, work = grown(points, np.zeros(100))  # equal targets are not split
    trees.examples.target[:100], own = 3 * points[:, 0], seen([0.013])
    forest.find_voters(trees, own, forest.LEAF_VOTERS)
    memory.search_leaves(trees, trees, own, False)
    forest.weigh_voters(trees, 0.5)
    assert sorted(trees.voters.row) == sorted([*range(forest.LEAF_VOTERS)] * 2)
    assert local.fit(trees, own, work.residuals) == pytest.approx((3 * 0.013, 0), abs=1e-6)


def test_lateness_is_naive_bayes_over_the_steps():
    own, steps = numbers(1), lateness.new_steps(1)
    trees = recorded(forest.new_forest(own.columns, 2, 128, 1, 1.0))
    totals = np.zeros(1, mixing.TOTALS).view(np.recarray)[0]
    for hour in range(240):
        forest.add(trees, seen([hour % 24 / 24], own), np.zeros(2))
        lateness.update(steps, trees, own)
    assert lateness.probability(lateness.prompt_odds(steps, trees, seen([0.0], own)), 0, totals) == 0
    successive, any_two = steps[0, int(24 * np.sqrt(5 / 24))]
    odds = 2.5 * (successive + 0.01 * any_two + 3) / (any_two + 3)
    found = lateness.prompt_odds(steps, trees, seen([18 / 24], own))
    assert lateness.probability(found, 0, totals) == pytest.approx(1 / (1 + odds))
    assert odds < 0.5

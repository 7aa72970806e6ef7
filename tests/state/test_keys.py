import numpy as np
import pytest

from stream_isdr.state.format import dumps, loads
from stream_isdr.state.keys import KeyTable


@pytest.mark.parametrize("count", [101, 300])
def test_with_patience_the_keys_that_fit_stay_when_more_report_in_turn(count):
    table, keys = KeyTable(100, patience=1600), [str(number) for number in range(count)]
    table.assign(keys * 2)
    restored = KeyTable(100, patience=1600)
    restored.restore(loads(dumps(table.state())))
    slots, statuses = restored.assign(keys * 5)
    assert (slots >= 0).sum() == 500 and not statuses.any()
    assert restored.refused - table.refused == 5 * (count - 100)


def test_a_key_that_has_gone_gives_way_once_patience_runs_out():
    slots, _ = KeyTable(1, patience=3).assign(["old"] * 2 + ["new"] * 5)
    assert slots.tolist() == [0, 0, -1, -1, -1, 0, 0]


@pytest.mark.parametrize("options", [{}, {"patience": 30}, {"idle_records": 25}])
def test_batches_give_what_single_keys_do(options):
    random = np.random.default_rng(0)
    together, singly = KeyTable(12, **options), KeyTable(12, **options)
    for _ in range(300):
        keys = random.integers(random.choice([5, 12, 20]), size=random.integers(20)).astype(str).tolist()
        status = np.zeros(len(keys), np.int8)
        slots = [singly.assign_one(key, status, row) for row, key in enumerate(keys)]
        assert [each.tolist() for each in together.assign(keys)] == [slots, status.tolist()]
        assert together.state() == singly.state()

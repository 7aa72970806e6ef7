"""Records that wait for their labels: by id, or for a later record of the same key."""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_isdr.compiling import Array
from stream_isdr.contracts import State
from stream_isdr.learners.ensemble import labels_for
from stream_isdr.learners.reading import RowReader
from stream_isdr.pipeline.tasks.learn.predictor import PREDICTIONS, WIDTH, Predictor

_UNJUDGED = [math.nan] * len(PREDICTIONS)


class Waiter(NamedTuple):
    arrived: int  # in records of the partition
    slot: int
    row: bytes
    predictions: list[float]  # the model's, and the naive rules'
    note: bytes


class IncomingRows(NamedTuple):
    """Records as the models see them."""

    rows: Array
    labels: Array
    has_fields: Array  # a late label has none


class WaitingRoom:
    """Time is counted in the partition's records, so that a replay waits exactly as long."""

    def __init__(self, limit: int, counts: Counter[str]) -> None:
        self._limit, self._counts, self._now = limit, counts, 0
        self._waiting: OrderedDict[str | int, Waiter] = OrderedDict()  # by id, or by arrival for a forecast
        self._queues: dict[int, deque[int]] = {}  # by slot: the arrivals of the key's open forecasts
        self._taken_at: dict[int, int] = {}  # by slot: when its key took it over

    def __len__(self) -> int:
        return len(self._waiting)

    def join(self, predictor: Predictor, arrivals: IncomingRows, ids: list[str | None]) -> tuple[Array, Array]:
        """Returns each row's answers, and the predictions that its target judges."""
        answers, judged = np.full((len(ids), WIDTH), math.nan), np.full((len(ids), len(PREDICTIONS)), math.nan)
        rows, labels = arrivals.rows, arrivals.labels
        for row, (name, has_fields) in enumerate(zip(ids, arrivals.has_fields.tolist(), strict=True)):
            self._tick()
            target, _, owner = labels.item(row)
            labelled = not math.isnan(target)
            waiter = self._waiting.pop(name, None) if name is not None and (labelled or has_fields) else None
            if has_fields:
                self._counts["unlabelled"] += waiter is not None and not labelled  # another record took its id
                slot = self._enter(owner)
                answers[row] = predictor.run(rows[row : row + 1], labels[row : row + 1])[0]
                judged[row] = answers[row, PREDICTIONS]
                self._counts["learned"] += labelled
                if name is not None and not labelled:
                    self._wait(predictor, name, slot, rows[row], judged[row])
            elif labelled:
                judged[row] = self._teach(predictor, waiter, target)
        return answers, judged

    def forecast(self, predictor: Predictor, arrivals: IncomingRows, horizon: int) -> tuple[Array, Array]:
        """As `join`. A record's target labels its key's record from `horizon` before."""
        rows, labels = arrivals.rows, arrivals.labels
        answers, judged = np.full((len(rows), WIDTH), math.nan), np.full((len(rows), len(PREDICTIONS)), math.nan)
        unlabelled = labels_for(np.full(len(rows), math.nan), owners=labels["owner"])
        for row in np.flatnonzero(arrivals.has_fields).tolist():
            self._tick()
            target, _, owner = labels.item(row)
            slot = self._enter(owner)
            queue = self._queues.setdefault(slot, deque())
            if len(queue) == horizon and (waiter := self._waiting.pop(queue.popleft(), None)):
                if math.isnan(target):
                    self._counts["unlabelled"] += 1
                else:
                    judged[row] = self._teach(predictor, waiter, target)
            answers[row] = predictor.run(rows[row : row + 1], unlabelled[row : row + 1])[0]
            self._wait(predictor, self._now, slot, rows[row], answers[row, PREDICTIONS])
            queue.append(self._now)
        return answers, judged

    def _tick(self) -> None:
        self._now += 1
        while self._waiting and self._now - next(iter(self._waiting.values())).arrived > self._limit:
            self._waiting.popitem(last=False)
            self._counts["unlabelled"] += 1

    def _enter(self, owner: int) -> int:
        if owner < 0:
            self._taken_at[~owner] = self._now
            for arrival in self._queues.pop(~owner, ()):
                self._counts["unlabelled"] += self._waiting.pop(arrival, None) is not None
        return max(owner, ~owner)

    def _wait(self, predictor: Predictor, name: str | int, slot: int, row: Array, predictions: Array) -> None:
        note = predictor.models.bank.note(slot)
        self._waiting[name] = Waiter(self._now, slot, row.tobytes(), predictions.tolist(), note)

    def _teach(self, predictor: Predictor, waiter: Waiter | None, target: float) -> list[float]:
        if waiter is None or waiter.arrived < self._taken_at.get(waiter.slot, 0):
            self._counts["orphan_labels"] += 1
            return _UNJUDGED
        row = predictor.models.reader.padded(np.frombuffer(waiter.row))  # fields may have been added meanwhile
        predictor.run(row[None], labels_for([target], owners=waiter.slot), waiter.note)
        self._counts["learned"] += 1
        return waiter.predictions

    def translate(self, amounts: Callable[[Array], Array]) -> None:
        """The predictions were classes, and are amounts from now on."""
        for name, waiter in list(self._waiting.items()):
            self._waiting[name] = waiter._replace(predictions=amounts(np.array(waiter.predictions)).tolist(), note=b"")

    def state(self) -> State:
        return {
            "now": self._now,
            "names": list(self._waiting),
            "records": [(*waiter[:3], list(waiter.predictions), waiter.note) for waiter in self._waiting.values()],
            "queues": [[slot, list(queue)] for slot, queue in self._queues.items()],
            "taken_at": list(self._taken_at.items()),
        }

    def restore(self, state: State, reader: RowReader) -> None:
        self._now, self._taken_at = state["now"], dict(state["taken_at"])
        waiters = map(Waiter._make, state["records"]) if "records" in state else _upgraded(state["waiters"], reader)
        self._waiting = OrderedDict(zip(state["names"], waiters, strict=True))
        self._queues = {slot: deque(queue) for slot, queue in state["queues"]}


def _upgraded(waiters: list[Any], reader: RowReader) -> Iterator[Waiter]:
    """Release 0.1.0 kept a record's bits, and only the model's prediction."""
    codes = [np.frombuffer(waiter[2], np.int32)[None] for waiter in waiters]
    rows = reader.from_bits(np.concatenate(list(map(reader.padded_bits, codes)))) if codes else np.zeros(0)
    for (arrived, slot, _, prediction, _), row in zip(waiters, rows, strict=True):
        yield Waiter(arrived, slot, row.tobytes(), [prediction, *_UNJUDGED[1:]], b"")

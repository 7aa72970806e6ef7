"""What the tasks of a worker's partitions report, put together."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from stream_isdr.incidents.events import SILENT
from stream_isdr.monitor.sensors import named
from stream_isdr.monitor.snapshot import ScorePoint, TaskSummary
from stream_isdr.pages.wording import clean
from stream_isdr.pipeline.partitions import Partition

_COURSE_POINTS = 400


class TaskWatch:
    def __init__(self) -> None:
        self.summary = TaskSummary()
        self._course: list[ScorePoint] = []
        self._stride, self._changes, self._records = 1, 0, 0

    def ask(self, partitions: Iterable[Partition], also_stuck: Sequence[str]) -> TaskSummary:
        tasks = [(each.task, each.counts["out"]) for each in partitions if each.task]
        statuses = [(task.status(), records) for task, records in tasks]
        counts: Counter[str] = Counter()
        for status, _ in statuses:
            counts.update({clean(name): count for name, count in status.counts.items()})
        scores, baselines, importances = (
            _means([(getattr(status, part), records) for status, records in statuses])
            for part in ("scores", "baselines", "importances")
        )
        incidents = [event for task, _ in tasks for event in task.open_incidents()]
        recent = next((name for name in scores if name.startswith("recent_")), "")
        if recent != self.summary.charted:  # classes have turned out to be amounts
            self._course, self._stride, self._changes = [], 1, 0
        if recent and (records := sum(records for _, records in tasks)) != self._records:
            self._records = records
            self._follow(ScorePoint(time.time(), scores[recent], baselines.get(recent, math.nan)))
        self.summary = TaskSummary(
            counts=counts,
            scores=scores,
            baselines=baselines,
            baseline=next((status.baseline for status, _ in statuses if status.baseline), "the baseline"),
            importances=dict(sorted(importances.items(), key=lambda item: -item[1])),
            charted=recent,
            course=tuple(self._course),
            stuck=named([*also_stuck, *(name for status, _ in statuses for name in status.stuck)], self.summary.stuck),
            silent=frozenset(clean(event.key) for event in incidents if event.reason == SILENT),
            open_incidents=len(incidents),
            worst_incident=max(incidents, key=lambda event: event.severity or 0, default=None),
            warming_keys=sum(status.warming_keys for status, _ in statuses),
        )
        return self.summary

    def _follow(self, point: ScorePoint) -> None:
        """The course covers the whole run, in ever longer strides, and ends with the latest point."""
        if (self._changes - 1) % self._stride:
            self._course.pop()
        self._course.append(point)
        self._changes += 1
        if len(self._course) > _COURSE_POINTS and (self._changes - 1) % (2 * self._stride) == 0:
            self._course, self._stride = self._course[::2], 2 * self._stride


def _means(parts: Sequence[tuple[Mapping[str, float], int]]) -> dict[str, float]:
    """Each partition's figures count by its records."""
    sums: Counter[str] = Counter()
    weights: Counter[str] = Counter()
    for figures, records in parts:
        usable = {clean(name): figure for name, figure in figures.items() if math.isfinite(figure) and records}
        sums.update({name: figure * records for name, figure in usable.items()})
        weights.update(dict.fromkeys(usable, records))
    return {name: total / weights[name] for name, total in sums.items()}

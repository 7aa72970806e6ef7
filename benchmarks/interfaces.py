"""Each task through each way of running it, on a small and a large stream of twenty sensors."""

import logging
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pandas as pd
import polars as pl
from river import anomaly, forest, preprocessing, time_series

from benchmarks.harness import arguments, cpu_seconds, duration, heading, line, process_seconds
from stream_isdr import Pipeline

SENSORS, SIZES, PEER_RECORDS = 20, (5000, 200_000), 8000
HORIZON = 24  # the default of `forecast`
FIELDS = ["flow", "heat", "pressure", "load"]
TASKS = {"encode": {}, "learn": {"target": "load"}, "detect": {}, "forecast": {"target": "load"}}


def plant(records):
    random = np.random.default_rng(7)
    step, sensor = np.divmod(np.arange(records), SENSORS)
    demand = 1 + 0.3 * np.sin(step / 23 + sensor) + random.normal(0, 0.02, records)
    readings = {name: (demand**n * 10 + random.normal(0, 0.1, records)).round(3) for n, name in enumerate(FIELDS, 1)}
    times = np.datetime_as_string(np.datetime64("2026-01-05") + step * np.timedelta64(600, "s"), timezone="UTC")
    return pd.DataFrame({"time": times, "sensor": np.char.add("pump-", sensor.astype(str)), **readings})


def with_river(task, records):
    """The nearest job in a plain loop, which is spared all reading, writing and times."""
    scalers, regressor = defaultdict(preprocessing.MinMaxScaler), forest.ARFRegressor(seed=0)
    trees, series = defaultdict(anomaly.HalfSpaceTrees), defaultdict(lambda: time_series.SNARIMAX(1, 1, 1))
    for record in records:
        key, numbers = record["sensor"], {name: record[name] for name in FIELDS}
        if task == "forecast":
            series[key].learn_one(numbers.pop("load"), numbers)
            series[key].forecast(HORIZON, [numbers] * HORIZON)
        elif task == "learn":
            target = numbers.pop("load")
            regressor.predict_one(numbers)
            regressor.learn_one(numbers, target)
        else:
            scalers[key].learn_one(numbers)
            numbers = scalers[key].transform_one(numbers)
            if task == "detect":
                trees[key].score_one(numbers)
                trees[key].learn_one(numbers)


def queued(records):
    queue = SimpleQueue()
    for record in [*records, None]:
        queue.put(record)
    return queue


def ways(task, frame, folder):
    """Each one's CPU seconds. A command's include its start."""
    settings, records = {"key": "sensor", "time": "time"} | TASKS[task], frame.to_dict("records")
    polars_frame = pl.from_pandas(frame)
    sources = [lambda: frame, lambda: polars_frame, lambda: records, lambda: iter(records), lambda: queued(records)]
    for source in sources:
        yield cpu_seconds(lambda source=source: Pipeline({"task": task, **settings}, source()).run(), repeats=1)
    options = [f"--{name}={value}" for name, value in settings.items()]
    frame.to_csv(folder / "plant.csv", index=False)
    frame.to_json(folder / "plant.jsonl", orient="records", lines=True)
    for name in "plant.csv", "plant.jsonl":
        yield process_seconds([sys.executable, "-m", "stream_isdr", task, folder / name, *options])


if __name__ == "__main__":
    arguments(__doc__).parse_args()
    logging.disable()
    sources = ["pandas", "polars", "List", "Iterator", "Queue", "CSV", "JSON Lines"]
    heading("Time for each record", "Task", "Records", *sources, "river")
    with tempfile.TemporaryDirectory() as folder:
        for task in TASKS:
            sample = plant(PEER_RECORDS).to_dict("records")
            peer = cpu_seconds(lambda task=task, sample=sample: with_river(task, sample), repeats=1) / PEER_RECORDS
            for size in SIZES:
                seconds = ways(task, plant(size), Path(folder))
                line(task, f"{size:,}", *(duration(each / size) for each in seconds), duration(peer))

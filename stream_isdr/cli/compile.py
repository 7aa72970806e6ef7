"""`isdr compile`: a short run of everything that has kernels, which leaves them in numba's cache."""

import logging
import math
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from os import cpu_count, devnull
from typing import Any

import stream_isdr
from stream_isdr.bits.sliding import load_kernel

log = logging.getLogger(__name__)

_RECORDS = [{"x": math.sin(n) * (1 + n), "y": math.cos(n), "side": "ab"[n % 2], "time": 1.8e9 + n} for n in range(700)]
_RUNS: list[dict[str, Any]] = [
    {"task": "learn", "target": "y", "key": "side"},
    {"task": "learn", "target": "side"},
    {"task": "detect", "key": "side", "time": "time"},
    {"task": "forecast", "target": "y"},
]


def main(parsed: Namespace) -> None:
    log.info("compiling; this takes up to a minute")
    with ProcessPoolExecutor(min(cpu_count() or 1, len(_RUNS)), get_context("spawn")) as pool:
        for job in [*(pool.submit(_run, settings) for settings in _RUNS), pool.submit(_encode_and_advise)]:
            job.result()
    log.info("done")


def _run(settings: dict[str, Any]) -> None:
    logging.disable()
    stream_isdr.Pipeline(settings | {"rejects": devnull}, _RECORDS).run()
    if settings["task"] == "detect":  # as `--start-from` does
        detector = stream_isdr.AnomalyDetector()
        detector.learn_many(_RECORDS)
        detector.merge(detector.state())


def _encode_and_advise() -> None:
    logging.disable()
    load_kernel()
    stream_isdr.advise(_RECORDS, target="y")

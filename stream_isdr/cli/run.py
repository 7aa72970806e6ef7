"""`isdr encode`, `learn`, `detect`, `decode` and `run`."""

import gc
import logging
import os
import signal
import sys
import threading
from argparse import Namespace
from contextlib import suppress
from typing import Any

from stream_isdr.cli.arguments import config_from
from stream_isdr.monitor import Monitor
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.state.urls import STANDARD_STREAM

log = logging.getLogger(__name__)


def main(parsed: Namespace) -> None:
    config = config_from(parsed)
    pipeline = Pipeline(config, observer=Monitor(config))

    def finish(number: int, _: Any) -> None:
        signal.signal(number, signal.default_int_handler)  # a second signal does not wait
        pipeline.stop()
        patience = threading.Timer(config.stop_seconds, _give_up, [pipeline])
        patience.daemon = True
        patience.start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, finish)
    gc.freeze()  # or collections would keep rescanning the imported libraries
    pipeline.run()
    if pipeline.summary:
        print(pipeline.summary, file=sys.stderr if STANDARD_STREAM in (config.sink, config.alerts) else sys.stdout)


def _give_up(pipeline: Pipeline) -> None:
    problems = [sink.problem for sink in pipeline.sinks]
    with suppress(Exception):  # it is meant for the loop's thread, which is stuck
        problems.append(pipeline.source.status().problem)
    why = "".join(f" ({problem})" for problem in problems if problem)
    log.error(
        "could not finish within stop_seconds = %g%s; leaving as after a crash, so the next run goes on from the "
        "last commit",
        *(pipeline.config.stop_seconds, why),
    )
    os._exit(1)

"""`isdr encode`, `learn`, `detect`, `decode` and `run`."""

import gc
import signal
from argparse import Namespace
from typing import Any

from stream_isdr.cli.arguments import config_from
from stream_isdr.monitor import Monitor
from stream_isdr.pipeline.loop import Pipeline


def main(parsed: Namespace) -> None:
    config = config_from(parsed)
    pipeline = Pipeline(config, observer=Monitor(config))

    def finish(number: int, _: Any) -> None:
        signal.signal(number, signal.default_int_handler)  # a second signal does not wait
        pipeline.stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, finish)
    # Batches make many short-lived objects and few cycles; collections would keep rescanning the imported libraries.
    gc.freeze()
    gc.set_threshold(50_000)
    pipeline.run()

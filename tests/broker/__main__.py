"""python -m tests.broker start | stop | run -- COMMAND..."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil

from tests.broker import LocalBroker, NoBroker, any_broker
from tests.broker.local import CACHE

FOLDER = CACHE / "broker"


def running():
    """The broker that `start` left, unless its process id has passed to another program."""
    with suppress(FileNotFoundError, psutil.Error):
        process = psutil.Process(int((FOLDER / "pid").read_text()))
        if str(FOLDER / "server.properties") in process.cmdline():
            return process
    return None


def start(port):
    if not running():
        shutil.rmtree(FOLDER, ignore_errors=True)
        try:
            broker = LocalBroker(FOLDER, port)
            broker.start(detach=True)
        except NoBroker as error:
            sys.exit(f"{error}. With Docker: docker compose -f docker/compose.yml up -d kafka")
        except RuntimeError as error:
            sys.exit(str(error))
        (FOLDER / "pid").write_text(str(broker.process.pid))
        (FOLDER / "address").write_text(broker.address)
    print(f"Kafka is at {(FOLDER / 'address').read_text()}; `make kafka-stop` ends it and deletes its data.")


def stop():
    if process := running():
        process.kill()
        psutil.wait_procs([process], timeout=5)
    shutil.rmtree(FOLDER, ignore_errors=True)


def run(command):
    """With no broker the command still runs: the tests that need one then skip, or fail under CI."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with ExitStack() as stack:
        try:
            os.environ["ISDR_TEST_KAFKA"] = stack.enter_context(any_broker())
        except NoBroker as error:
            print(error, file=sys.stderr)
        return subprocess.call(command)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.broker", description="A real Kafka broker on loopback.")
    actions = parser.add_subparsers(required=True)
    starting = actions.add_parser("start", help="start one and leave it running")
    starting.add_argument("--port", type=int, default=9092)
    starting.set_defaults(action=lambda given: start(given.port))
    actions.add_parser("stop", help="end it and delete its data").set_defaults(action=lambda _: stop())
    once = actions.add_parser("run", help="run a command with ISDR_TEST_KAFKA set to a private one")
    once.add_argument("command", nargs="+")
    once.set_defaults(action=lambda given: run(given.command))
    given = parser.parse_args()
    sys.exit(given.action(given))

"""The command line's grammar. An option's `dest` is the key of the same setting in a config file, after a `:`."""

import argparse
import tomllib
from typing import TYPE_CHECKING, Any, NoReturn

from stream_isdr.errors import ConfigError

if TYPE_CHECKING:
    from stream_isdr.config import Config

_SOURCE = "a path, - for standard input, kafka://host:port/topic or mqtt://host:port/topic"
_TASKS = {
    "encode": "write each record's set bits",
    "learn": "predict each record's target, then learn from it",
    "detect": "score each record for anomalies, and raise alerts",
    "forecast": "say what a field will read next, with intervals",
    "decode": "turn the output of encode back into fields",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # it takes longer to import than all else that `--help` needs

        print(f"stream-isdr {version('stream-isdr')}")
        parser.exit()


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value


def _option(group: Any, flags: str, key: str, metavar: str, help: str, **options: Any) -> None:
    group.add_argument(
        *flags.split(), dest=f":{key}", help=help, **({"metavar": metavar} if metavar else {}), **options
    )


def _add_reading(command: argparse.ArgumentParser) -> None:
    about_key = "a field that names the sensor; may be repeated (default: the message's key)"
    _option(command, "--key", "key", "FIELD", about_key, action="append")
    about_where = "skip other records; also != < <= > >=; may be repeated"
    _option(command, "--where", "where", "FIELD=VALUE", about_where, action="append")
    _option(command, "--time", "time", "FIELD", "the field that holds the record's time")
    _option(command, "--ignore", "calibration.ignore", "FIELD,...", "fields to leave out", type=_names, action="extend")
    group = command.add_argument_group("input, where it is not recognised by itself")
    _option(group, "--format", "input.format", "NAME", "such as csv, jsonl, parquet or influx")
    _option(group, "--encoding", "input.encoding", "NAME", "the text encoding, if not UTF-8")
    _option(group, "--delimiter", "input.delimiter", "CHAR", "what separates a table's cells")
    _option(group, "--decimal", "input.decimal", "CHAR", "the decimal mark: . or ,")
    _option(group, "--header-line", "input.header_line", "N", "the line that holds the column names", type=int)
    _option(group, "--sheet", "input.sheet", "NAME", "the sheet of a workbook (default: the first)")
    _option(group, "--no-header", "input.header", "", "the first row holds values", action="store_const", const=False)
    _option(
        group, "--missing", "input.missing", "VALUE", "a value that means missing; may be repeated", action="append"
    )
    _option(group, "--date-order", "input.date_order", "ORDER", "day-first or month-first")


def _add_running(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("output and state")
    _option(group, "-o --output", "sink", "SINK", "like SOURCE (default: JSON Lines on standard output)")
    _option(group, "--output-format", "output.format", "NAME", "default: by the file's ending")
    _option(group, "--keep", "keep", "FIELD,...", "input fields to carry through", type=_names, action="extend")
    _option(group, "--rejects", "rejects", "SINK", "where unreadable records go (default: beside the output)")
    _option(group, "--encoder", "encoder", "FILE", "reuse the calibration in FILE, or save it there")
    _option(group, "--state", "state", "DIR", "keep checkpoints here, and resume from them")
    _option(group, "--start-from", "start_from", "DIR", "begin from the state of another run, such as one over history")
    _option(group, "--group", "group", "NAME", "the Kafka consumer group, which also keeps the state")
    _option(group, "--until-end", "until_end", "", "stop at the topic's present end", action="store_const", const=True)
    _option(group, "--monitor", "monitor.listen", "[HOST:]PORT", "serve a live page, /metrics and /healthz")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="isdr", description="Encode streams into stable sparse bits, learn from them, detect anomalies.")
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(metavar="COMMAND", required=True)

    def add(name: str, module: str, help: str, file: bool = False) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=help, description=f"{help[0].upper()}{help[1:]}.")
        command.set_defaults(module=module)
        if module not in ("demo", "compile"):
            command.add_argument("config" if file else "--config", metavar="FILE.toml", help="a config file")
            about = "any setting of a config file, such as calibration.records=200"
            command.add_argument(
                "--set", metavar="KEY=VALUE", type=_assignment, action="append", default=[], help=about
            )
        return command

    for name, help in _TASKS.items():
        command = add(name, "run", help)
        command.set_defaults(**{":task": name})
        command.add_argument(":source", metavar="SOURCE", nargs="?", help=_SOURCE)
        if name == "learn":
            _option(command, "--target", "target", "FIELD", "the field to predict")
            _option(command, "--model", "learn.model", "NAME", "a river model, such as linear_model.LinearRegression")
        if name == "encode":
            _option(command, "--target", "target", "FIELD", "a field to leave unencoded, for a later `isdr learn`")
        if name == "forecast":
            _option(command, "--target", "target", "FIELD", "the field to forecast")
            _option(command, "--horizon", "forecast.horizon", "STEPS", "how many steps ahead", type=int)
        if name == "detect":
            about_alerts = "write incidents to a path, -, kafka://, mqtt://, http(s):// or alertmanager://"
            _option(command, "--alerts", "alerts", "SINK", about_alerts)
            _option(command, "--label", "detect.label", "FIELD", "judge the alerts against the incidents that it marks")
            _option(command, "--sensitivity", "detect.sensitivity", "NUMBER", "higher gives more alerts", type=float)
            _option(command, "--report", "detect.report", "FILE.html", "draw the series with its alerts")
        _add_reading(command)
        _add_running(command)
    _add_running(add("run", "run", "run the pipeline that a config file describes", file=True))

    advise = add("advise", "advise", "sample a source and recommend settings")
    advise.add_argument(":source", metavar="SOURCE", nargs="?", help=_SOURCE)
    _option(advise, "--target", "target", "FIELD", "the field that the encoding should help to predict")
    advise.add_argument("-o", "--output", metavar="FILE.toml", help="where to write them (default: standard output)")
    advise.add_argument("--report", metavar="FILE.html", help="also write a report with pictures")
    _add_reading(advise)

    add("check", "check", "validate a config file against the hardware limits", file=True)

    inspect = add("inspect", "inspect", "show saved state, and export its encoder and model")
    inspect.add_argument("place", metavar="STATE", help="a state folder, or the kafka://host:port/topic that is read")
    _option(inspect, "--group", "group", "NAME", "the Kafka consumer group")
    inspect.add_argument("--export-encoder", metavar="FILE.json", help="for RecordEncoder.load, or --encoder")
    inspect.add_argument("--export-model", metavar="FILE", help="for the load method of the model's class")
    inspect.add_argument("--partition", type=int, metavar="N", help="whose model to export, if there are several")

    demo = add("demo", "demo", "see it work on real sensor data, with no broker")
    demo.add_argument("--write", metavar="DIR", help="instead, write sample files to try the commands on")
    add("compile", "compile", "compile all kernels now, so that no run has to wait for that")
    return top


def config_from(parsed: argparse.Namespace) -> "Config":
    """The config file, overridden by the options."""
    from stream_isdr.config import Config

    options = {name[1:]: value for name, value in vars(parsed).items() if name[0] == ":" and value is not None}
    return Config.load(parsed.config, options | dict(parsed.set))

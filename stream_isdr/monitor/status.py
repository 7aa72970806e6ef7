"""The status on standard error: live on a terminal, and otherwise an occasional line."""

import logging
import os
import stat
import sys
from typing import TYPE_CHECKING

from stream_isdr.config import Config
from stream_isdr.contracts import Batch
from stream_isdr.monitor.limits import is_quiet
from stream_isdr.monitor.snapshot import MonitorSnapshot
from stream_isdr.pages.wording import amount, clean, duration, listing, percent, size

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

log = logging.getLogger(__name__)

_FIRST_LINE_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 600
QUIET_SECONDS = 10
_SHOWN_WARNINGS = 3
_STREAMS = ("-", "/dev/stdout", "/dev/stderr", "/dev/tty")


class StatusLines:
    """A line now and then, at growing intervals."""

    def __init__(self) -> None:
        self._due: float = _FIRST_LINE_SECONDS

    def show(self, snapshot: MonitorSnapshot) -> None:
        if snapshot.seconds >= self._due:
            self._due = snapshot.seconds + min(snapshot.seconds, _LONGEST_PAUSE_SECONDS)
            log.info("%s", ", ".join([*_progress(snapshot), *_flow(snapshot), *_work(snapshot)]))

    def make_way(self, batch: Batch) -> None:
        """A batch is about to be written."""

    def close(self) -> None:
        """The run has ended."""


class LiveStatus(StatusLines):
    """Redrawn in place, on the loop's thread alone, so it can be lifted before rows reach the same terminal."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._shares_terminal = _writes_out(config) and os.isatty(1)
        self._rows_came = False
        self._live: Live | None = None

    def show(self, snapshot: MonitorSnapshot) -> None:
        rows_came, self._rows_came = self._rows_came, False
        if rows_came:
            return
        from rich.console import Console
        from rich.live import Live

        if self._live is None:
            console = Console(stderr=True, soft_wrap=True)
            self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        self._live.update(self._render(snapshot), refresh=True)

    def make_way(self, batch: Batch) -> None:
        if self._shares_terminal or (batch.rejects and self._config.rejects in _STREAMS):
            self._rows_came = True
            self.close()

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _render(self, snapshot: MonitorSnapshot) -> "RenderableType":
        """All text goes in as `Text`, in which rich reads no markup."""
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True, min_width=8)
        grid.add_column(overflow="ellipsis")
        if snapshot.progress is not None:
            bar = Table.grid(padding=(0, 2))
            bar.add_row(ProgressBar(1, snapshot.progress, width=32), Text(", ".join(_progress(snapshot))))
            grid.add_row("progress", bar)
        rows = [("records", _flow(snapshot)), ("encoding", _encoding(snapshot, self._config))]
        for label, parts in (*rows, (self._config.task, _work(snapshot)), ("host", _host(snapshot))):
            if parts:
                grid.add_row(label, Text(", ".join(parts)))
        for warning in snapshot.warnings[:_SHOWN_WARNINGS]:
            grid.add_row("warning", Text(warning.problem, "yellow", no_wrap=True))
        if len(snapshot.warnings) > _SHOWN_WARNINGS:
            grid.add_row("", Text(f"and {len(snapshot.warnings) - _SHOWN_WARNINGS} more", "yellow"))
        return Group(grid, Text())  # on an empty line, an echoed ^C cannot wrap and shift the display


def status_for(config: Config) -> StatusLines:
    """The next command of a pipe may print at any moment, and someone may be typing the input: both get lines."""
    piped = _writes_out(config) and stat.S_ISFIFO(os.fstat(1).st_mode)
    typed = config.source == "-" and os.isatty(0)
    live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not (piped or typed)
    return LiveStatus(config) if live else StatusLines()


def _writes_out(config: Config) -> bool:
    return config.sink in _STREAMS or config.alerts in _STREAMS


def _progress(snapshot: MonitorSnapshot) -> list[str]:
    if not snapshot.progress:
        return []
    left = snapshot.seconds_until.get("end")
    return [percent(snapshot.progress), *([] if left is None else [f"{duration(left)} left"])]


def _flow(snapshot: MonitorSnapshot) -> list[str]:
    if not snapshot.calibrated:
        return ["waiting for records to calibrate on"]
    counts = snapshot.counts
    return [
        f"{counts['in']:,} in",
        f"{amount(snapshot.records_per_second)} a second",
        *(f"{counts[name]:,} {name}" for name in ("rejected", "skipped", "late") if counts[name]),
        *(["lag unknown"] * snapshot.partitioned if snapshot.lag is None else [f"lag {snapshot.lag:,}"]),
        *[f"nothing for {duration(snapshot.quiet_seconds)}"] * is_quiet(snapshot, QUIET_SECONDS),
    ]


def _encoding(snapshot: MonitorSnapshot, config: Config) -> list[str]:
    if not snapshot.encoding:
        return []
    width, hardware = snapshot.encoding.width, config.hardware
    beyond = sum(field.beyond for field in snapshot.encoding.fields)
    return [
        f"{width:,} bits",
        f"{hardware.status(width)} (budget {hardware.budget_bits:,}, limit {hardware.limit_bits:,})",
        *([f"{beyond:,} beyond range"] if beyond else []),
    ]


def _work(snapshot: MonitorSnapshot) -> list[str]:
    work = snapshot.work
    parts = work.scored()
    if leaned_on := work.leaned_on():
        parts.append(f"leans on {listing(leaned_on, most=3)}")
    if work.warming_keys:
        parts.append(f"{work.warming_keys:,} of {snapshot.keys or 0:,} keys warming up")
    if snapshot.counts["alerts"]:
        parts.append(f"alerts {snapshot.counts['alerts']:,}")
    if worst := work.worst_incident:
        where = clean(" ".join(filter(None, [worst.key, worst.field])))
        parts.append(f"{work.open_incidents:,} open, the worst {where}: {worst.reason}")
    return parts


def _host(snapshot: MonitorSnapshot) -> list[str]:
    resources = snapshot.resources
    return [
        f"memory {size(resources.memory)} of {size(resources.memory_limit)}",
        f"CPU {snapshot.cpu_cores:.1f} of {resources.cpu_limit:g} cores",
        *([] if snapshot.keys is None else [f"keys {snapshot.fullest_keys:,} of {snapshot.key_limit:,}"]),
        *([] if snapshot.state_bytes is None else [f"state {size(snapshot.state_bytes)}"]),
    ]

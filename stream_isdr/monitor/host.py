"""Memory and CPU against their real limits: a container's (cgroup v2 or v1), or else the machine's."""

import os
import time
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PurePosixPath

import psutil

from stream_isdr.monitor.snapshot import Resources

ROOT = Path("/")

# For cgroup v2 and v1: the files of the limit and the usage, and the prefix of the totals in `memory.stat`.
_MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))
_CPU_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
_COPIES_WHILE_SAVING = 2  # of state that has been added since the last save: serialised, and compressed


class Host:
    def __init__(self, memory_limit_mib: int | None) -> None:
        self._setting = memory_limit_mib
        self._process = psutil.Process()
        self._memory_groups, self._cpu_groups = list(_groups("memory")), list(_groups("cpu"))
        self._steps = deque[int](maxlen=3)
        self._last_save: tuple[int, int] | None = None  # the memory held then, and what saving took besides

    def memory(self) -> int:
        usage = self._process.memory_info()
        return usage.rss - int(getattr(usage, "shared", 0))

    def step(self, saved: bool) -> int:
        """The memory needed after a batch. After a save, the process's high-water mark tells how much room it took."""
        self._steps.append(own := self.memory())
        if saved:
            status = _figures(ROOT / "proc/self/status")
            self._last_save = own, (status.get("VmHWM:", 0) - status.get("VmRSS:", 0)) << 10
        return self._needed(own)

    def _needed(self, own: int) -> int:
        """With room to grow steadily for one more step, and then to save the state."""
        rises = [after - before for before, after in pairwise(self._steps)]
        needed = own + max(0, min(rises) if len(rises) > 1 else 0)
        if self._last_save:
            held, besides = self._last_save
            needed += besides + _COPIES_WHILE_SAVING * max(0, needed - held)
        return needed

    def read(self) -> Resources:
        """Limits are read afresh, since a running container can be resized."""
        own = self.memory()
        needed = self._needed(own)
        machine = psutil.virtual_memory()
        limits = [(machine.total, machine.available, "the machine's memory"), *self._memory_limits()]
        if self._setting:
            limits.append((self._setting << 20, (self._setting << 20) - own, "monitor.memory_limit_mib"))
        limit, _, limited_by = min(limits)
        available = max(0, min(available for _, available, _ in limits))
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        cpu_limit = min([cores, *self._cpu_limits()])
        return Resources(own, needed, limit, available, limited_by, time.process_time(), cpu_limit, cpu_limit < cores)

    def _memory_limits(self) -> Iterator[tuple[int, int, str]]:
        for group in self._memory_groups:
            for limit_file, usage_file, prefix in _MEMORY_FILES:
                limit = _text(group / limit_file)
                if limit.isdigit() and int(limit) < 1 << 62:  # v1 writes "no limit" as a huge number
                    stat = _figures(group / "memory.stat")
                    cache = sum(stat.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                    yield int(limit), int(limit) - int(_text(group / usage_file) or 0) + cache, "the container's limit"

    def _cpu_limits(self) -> Iterator[float]:
        for group in self._cpu_groups:
            words = " ".join(_text(group / name) for name in _CPU_FILES).split()
            if len(words) == 2 and words[0].isdigit():  # "max" and -1 mean no limit
                yield int(words[0]) / int(words[1])


def _groups(controller: str) -> Iterator[Path]:
    """The process's control group and its ancestors, any of which may hold the tightest limit."""
    for line in _text(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            folders = (ROOT / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))
            yield from filter(os.path.isdir, folders)  # a container sees its own group as the root


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _figures(path: Path) -> dict[str, int]:
    lines = map(str.split, _text(path).splitlines())
    return {words[0]: int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}

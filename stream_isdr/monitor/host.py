"""Memory and CPU against their real limits: a container's (cgroup v2 or v1), or else the machine's."""

import os
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from stream_isdr.monitor.snapshot import Resources

if TYPE_CHECKING:
    import psutil

ROOT = Path("/")

# For cgroup v2 and v1: the files of the limit and the usage, and the prefix of the totals in `memory.stat`.
_MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))
_UNLIMITED = 1 << 62  # v1 writes "no limit" as a huge number
_CPU_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")


@cache
def _process(number: int) -> "psutil.Process":
    import psutil  # a short run never needs it

    return psutil.Process(number)


def passing_memory() -> int:
    """How far the process's peak lies above what it holds now: after a save, the room that saving takes."""
    status = _figures(ROOT / "proc/self/status")
    return (status.get("VmHWM:", 0) - status.get("VmRSS:", 0)) << 10


class Host:
    def __init__(self, memory_limit_mib: int | None) -> None:
        self._setting = memory_limit_mib
        self._memory_groups, self._cpu_groups = list(_groups("memory")), list(_groups("cpu"))
        self._memory_limit = 0

    def memory(self) -> int:
        """A container can reclaim the pages of mapped libraries. A limit that is set is meant as `top` counts."""
        usage = _process(os.getpid()).memory_info()
        return usage.rss - (0 if self._setting else int(getattr(usage, "shared", 0)))

    @property
    def memory_limit(self) -> int:
        """As it was last read."""
        return self._memory_limit or self.read().memory_limit

    def read(self, needed: int = 0) -> Resources:
        """Limits are read afresh, since a running container can be resized."""
        import psutil

        own, machine = self.memory(), psutil.virtual_memory()
        limits = [(machine.total, machine.available, "the machine's memory"), *self._memory_limits()]
        if self._setting:
            limits.append((self._setting << 20, (self._setting << 20) - own, "monitor.memory_limit_mib"))
        limit, _, limited_by = min(limits)
        self._memory_limit = limit
        available = max(0, min(available for _, available, _ in limits))
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        cpu_limit = min([cores, *self._cpu_limits()])
        cpu = time.process_time(), cpu_limit, cpu_limit < cores
        return Resources(own, max(own, needed), limit, available, limited_by, *cpu)

    def _memory_limits(self) -> Iterator[tuple[int, int, str]]:
        for group in self._memory_groups:
            for limit_file, usage_file, prefix in _MEMORY_FILES:
                limit = _text(group / limit_file)
                if limit.isdigit() and int(limit) < _UNLIMITED:
                    stat = _figures(group / "memory.stat")
                    cached = sum(stat.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                    yield int(limit), int(limit) - int(_text(group / usage_file) or 0) + cached, "the container's limit"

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

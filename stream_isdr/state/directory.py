"""A folder that holds one pipeline's latest checkpoint."""

from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stream_isdr.errors import StateError
from stream_isdr.state import format as state_format
from stream_isdr.state.atomic import replacing


class StateDirectory:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.file = self.path / "state.isdr"
        self.lock_file = self.path / "lock"
        self._lock = FileLock(self.lock_file, timeout=0)  # the system releases it if the process is killed

    def lock(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise StateError(f"state: another process is using {self.path}; give each its own folder") from None
        for draft in self.path.glob(f".{self.file.name}.*.tmp"):
            draft.unlink()

    def unlock(self) -> None:
        self._lock.release()

    def read(self) -> dict[str, Any] | None:
        if not self.file.exists():
            return None
        with self.file.open("rb") as file:
            return state_format.read(file, str(self.file))

    def saved(self) -> tuple[dict[str, Any] | None, dict[int, dict[str, Any]]]:
        """The calibration, and each partition's state."""
        checkpoint = self.read() or {}
        partitions = checkpoint.get("partitions", {})
        return checkpoint.get("calibration"), {int(number): state for number, state in partitions.items()}

    def write(self, checkpoint: dict[str, Any]) -> int:
        """Returns the size in bytes."""
        with replacing(self.file, private=True) as file:
            state_format.write(file, checkpoint)
        return self.file.stat().st_size

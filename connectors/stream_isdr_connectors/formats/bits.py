"""The compact binary form of the bits: a header, then rows of one size. docs/data.md gives the layout."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_isdr.errors import DataError
from stream_isdr.table import Table

_MAGIC = b"ISDRBITS"
_VERSION = 1
_START = struct.Struct("<8sII")  # magic, version, length of the JSON that follows
_PACKED_STEP_BITS = 1 << 22  # bits are unpacked to a byte each, so many at a time

_Size = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class BitsHeader(msgspec.Struct):
    width: _Size
    set_bits: _Size
    fingerprint: str
    layout: Literal["packed", "uint16", "uint32"]
    place: list[str]

    @classmethod
    def smallest(cls, width: int, set_bits: int, fingerprint: str, place: list[str]) -> "BitsHeader":
        headers = [cls(width, set_bits, fingerprint, layout, place) for layout in ("uint32", "packed")]
        if width <= 1 << 16:
            headers.insert(0, cls(width, set_bits, fingerprint, "uint16", place))
        return min(headers, key=lambda header: header.row.itemsize)

    @property
    def row(self) -> np.dtype[np.void]:
        cell, count = {"packed": ("u1", -(-self.width // 8)), "uint16": ("<u2", 0), "uint32": ("<u4", 0)}[self.layout]
        return np.dtype([("place", "<i8", (len(self.place),)), ("bits", cell, (count or self.set_bits,))])

    def render(self) -> bytes:
        text = msgspec.json.encode(self)
        return _START.pack(_MAGIC, _VERSION, len(text)) + text

    def render_rows(self, rows: Table) -> bytes:
        out = np.empty(len(rows), self.row)
        for number, name in enumerate(self.place):
            out["place"][:, number] = rows[name]
        bits = rows["bits"]
        if self.layout != "packed":
            out["bits"] = bits
            return out.tobytes()
        step = _PACKED_STEP_BITS // self.width + 1
        for start in range(0, len(bits), step):
            part = bits[start : start + step]
            dense = np.zeros((len(part), self.width), bool)
            dense.reshape(-1)[part + np.arange(len(part))[:, None] * self.width] = True
            out["bits"][start : start + step] = np.packbits(dense, axis=1)
        return out.tobytes()


@dataclass(frozen=True)
class BitsFile:
    """The rows of a bits file. They are mapped, not loaded, so a slice of a huge file is cheap."""

    _header: BitsHeader
    _rows: NDArray[np.void]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> "BitsFile":
        return BitsFile(self._header, self._rows[rows])

    @property
    def width(self) -> int:
        return self._header.width

    @property
    def fingerprint(self) -> str:
        """Of the calibration that made the bits."""
        return self._header.fingerprint

    @property
    def place(self) -> dict[str, NDArray[np.int64]]:
        """Where each row came from: `line`, `row`, or `partition` and `offset`."""
        return {name: np.asarray(self._rows["place"][:, number]) for number, name in enumerate(self._header.place)}

    @property
    def indices(self) -> NDArray[np.integer[Any]]:
        """The set bits of each row, ascending."""
        if self._header.layout != "packed":
            return np.asarray(self._rows["bits"])
        return np.nonzero(self.dense())[1].reshape(len(self), self._header.set_bits)

    def dense(self) -> NDArray[np.uint8]:
        """A 0 or 1 for every bit of each row."""
        if self._header.layout == "packed":
            return np.unpackbits(self._rows["bits"], axis=1, count=self.width)
        dense = np.zeros((len(self), self.width), np.uint8)
        np.put_along_axis(dense, self.indices.astype(np.intp), 1, axis=1)
        return dense


def read_bits(path: str | Path) -> BitsFile:
    """Open a file that `isdr encode -o NAME.bits` wrote."""
    path = Path(path)
    with path.open("rb") as file:
        start = file.read(_START.size)
        if len(start) < _START.size or not start.startswith(_MAGIC):
            raise DataError(f"{path} is not an isdr bits file")
        _, version, length = _START.unpack(start)
        if version > _VERSION:
            raise DataError(
                f"{path} has format {version}, and this release reads up to {_VERSION}: upgrade stream-isdr"
            )
        offset, size = _START.size + length, path.stat().st_size
        try:
            header = msgspec.json.decode(file.read(min(length, size)), type=BitsHeader)
            count, torn = divmod(size - offset, header.row.itemsize or 1)
        except (msgspec.DecodeError, ValueError):
            raise DataError(f"{path} has a damaged header") from None
        if torn:
            raise DataError(f"{path} ends within a row: it was cut short, or is still being written")
        return BitsFile(header, np.memmap(file, header.row, "r", offset, count) if count else np.empty(0, header.row))

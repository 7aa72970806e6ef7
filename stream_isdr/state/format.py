"""The one format of saved state: a header, then a Zstandard stream. It holds data only, never code.

The stream has a MessagePack document, and after it the bytes of its arrays. So arrays go straight between their own
memory and the file, and neither saving nor loading copies them.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import partial
from io import BytesIO, RawIOBase
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64

from stream_isdr.errors import StateError

VERSION = 2  # each part migrates what it saved under version 1

_MAGIC = b"ISDRSTAT"
_HEADER = struct.Struct("<8sIQ")  # magic, version, checksum of the rest
_LENGTH = struct.Struct("<Q")  # of the document, before compression
_INLINE_ARRAY, _ARRAY = 1, 2  # MessagePack extensions: version 1's [dtype, shape, bytes], and [dtype, shape]
_BYTES_A_READ = 1 << 20


def write(file: BinaryIO, state: dict[str, Any]) -> None:
    """`file` is empty, and can seek."""
    _write(file, _pieces(state))


def dumps(state: dict[str, Any]) -> bytes:
    write(file := BytesIO(), state)
    return file.getvalue()


def capture(state: dict[str, Any]) -> bytes:
    """The quick half of `dumps`: a copy that no longer refers to live arrays."""
    return b"".join(_pieces(state))


def seal(captured: bytes) -> bytes:
    """The slow half of `dumps`, which may run on another thread."""
    _write(file := BytesIO(), [captured[: _LENGTH.size], memoryview(captured)[_LENGTH.size :]])
    return file.getvalue()


def loads(saved: bytes, origin: str = "the saved state") -> dict[str, Any]:
    return read(BytesIO(saved), origin)


def read(file: BinaryIO, origin: str) -> dict[str, Any]:
    """`origin` names the file or topic, for messages."""
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise StateError(f"{origin} is damaged, or is not isdr state; it was left as it is")
    _, version, checksum = _HEADER.unpack(header)
    if version > VERSION:
        raise StateError(f"{origin} has format {version}, and this release reads up to {VERSION}: upgrade stream-isdr")
    digest = xxh3_64()
    while part := file.read(_BYTES_A_READ):
        digest.update(part)
    if version < 1 or digest.intdigest() != checksum:
        raise StateError(f"{origin} is damaged (its checksum differs); it was left as it is")
    file.seek(_HEADER.size)
    (length,) = _LENGTH.unpack(file.read(_LENGTH.size))
    with pa.CompressedInputStream(file, "zstd") as stream:
        return msgspec.msgpack.decode(stream.read(length), ext_hook=partial(_unpack, stream))  # type: ignore[no-any-return]


class _ChecksumWriter(RawIOBase):
    """Closing it leaves the file open."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.digest = file, xxh3_64()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.digest.update(data)
        return self._file.write(data)


def _write(file: BinaryIO, pieces: Iterable[bytes | memoryview]) -> None:
    file.write(bytes(_HEADER.size))
    body, pieces = _ChecksumWriter(file), iter(pieces)
    body.write(next(pieces))
    with pa.CompressedOutputStream(pa.PythonFile(body, "w"), "zstd") as stream:
        for piece in pieces:
            stream.write(piece)
    file.seek(0)
    file.write(_HEADER.pack(_MAGIC, VERSION, body.digest.intdigest()))


def _pieces(state: dict[str, Any]) -> Iterator[bytes | memoryview]:
    """The document's length, the document, and each array's bytes."""
    arrays: list[NDArray[Any]] = []
    document = msgspec.msgpack.encode(state, enc_hook=partial(_pack, arrays))
    yield from (_LENGTH.pack(len(document)), document)
    yield from (_bytes_of(np.ascontiguousarray(array)) for array in arrays)


def _pack(arrays: list[NDArray[Any]], value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        raise TypeError(f"state holds plain data only, not {type(value).__name__}")
    arrays.append(value)
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode([value.dtype.str, value.shape]))


def _unpack(stream: Any, code: int, packed: memoryview) -> NDArray[Any]:
    if code == _INLINE_ARRAY:
        dtype, shape, data = msgspec.msgpack.decode(packed, type=tuple[str, list[int], memoryview])
        return np.frombuffer(data, dtype).reshape(shape).copy()
    dtype, shape = msgspec.msgpack.decode(packed)
    array = np.zeros(shape, dtype)
    stream.readinto(_bytes_of(array))
    return array


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data

"""Compiling with numba, cached on disk. Never with fast-math, so that restored state continues bit for bit anywhere."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

from numba import njit
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

Array: TypeAlias = NDArray[Any]
Struct: TypeAlias = Any  # an item of a structured array; a fresh one is all zeros
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """Where no cache can be written, as in a read-only container, it is compiled afresh by each process."""
    # numba notices a change to a function's own file, but not to those that it calls. The name picks the cache file.
    function.__qualname__ += f"_{_digest(Path(inspect.getfile(function)).parent)}"
    try:
        return cast("Function", njit(cache=True, error_model="numpy", **options)(function))
    except RuntimeError:
        return cast("Function", njit(error_model="numpy", **options)(function))


@cache
def _digest(package: Path) -> str:
    return xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(package.glob("*.py"))))

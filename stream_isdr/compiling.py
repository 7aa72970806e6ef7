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


def entry(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls, and cache it on disk together with all that it calls, if that can be done.

    Call it with one set of types only: workers that start together can mix up numba's cache of several.
    """
    # numba notices a change to a function's own file, but not to those that it calls. The name picks the cache file.
    function.__qualname__ += f"_{_digest(Path(inspect.getfile(function)).parent)}"
    try:
        return _compile(function, cache=True, **options)
    except RuntimeError:  # nowhere to write, as in a read-only container
        return _compile(function, **options)


def compiled(function: Function, **options: Any) -> Function:
    """Compile a function that only compiled code may call."""
    return _compile(function, no_cpython_wrapper=True, **options)


def _compile(function: Function, **options: Any) -> Function:
    return cast("Function", njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function))


@cache
def _digest(package: Path) -> str:
    return xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(package.glob("*.py"))))

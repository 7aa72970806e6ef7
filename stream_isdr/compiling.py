"""Compiling with numba, cached on disk. Never with fast-math, so that restored state continues bit for bit anywhere."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

from numba import config, njit, typeof, types
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

Array: TypeAlias = NDArray[Any]
Struct: TypeAlias = Any  # an item of a structured array; a fresh one is all zeros
Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent

log = logging.getLogger(__name__)


class _InstalledCache(InTreeCacheLocator):  # type: ignore[misc]
    """What `isdr compile` left beside the source. numba itself passes over a folder that it cannot write to."""

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_InstalledCache | None":
        locator = cls(function, file)
        is_filled = any(Path(locator.get_cache_path()).glob(f"*.{function.__qualname__}-*.nbi"))
        return locator if is_filled and not (config.CACHE_DIR or os.access(locator.get_cache_path(), os.W_OK)) else None


class _CachePlaces(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_InstalledCache, *CompileResultCacheImpl._locator_classes)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _CachePlaces

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except Exception:  # files that a power cut left empty or garbled fail in many ways
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            _announce_compiling()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a full disk costs the next start some seconds, and this run nothing
            super().save_overload(signature, result)


def entry(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls, and cache it on disk together with all that it calls, if that can be done.

    Call it with one set of types only: workers that start together can mix up numba's cache of several.
    """
    # numba notices a change to a function's own file, but not to those that it calls. The name picks the cache file.
    function.__qualname__ += f"_{_source_digest()}"
    dispatcher: Any = _compile(function, **options)
    with suppress(RuntimeError):  # nowhere to write, as in a read-only container
        dispatcher._cache = _KernelCache(function)
    return cast("Function", dispatcher)


def unchecked(function: Any, *arguments: Any) -> Callable[..., int]:
    """An `entry` for arguments like these, without numba's check of their types, which costs more than one record."""
    return function.compile(tuple(map(typeof, arguments)))  # type: ignore[no-any-return]


def compiled(function: Function, **options: Any) -> Function:
    """Compile a function that only compiled code may call."""
    return _compile(function, no_cpython_wrapper=True, **options)


def entry_kernel(function: Function) -> Function:
    """An `entry` that allocates nothing, so that its arrays need no reference counts."""
    return entry(function, _nrt=False)


def kernel(function: Function) -> Function:
    """A `compiled` function that allocates nothing."""
    return compiled(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A `kernel` that costs less than passing its arguments."""
    return compiled(function, _nrt=False, forceinline=True)


def pasted(function: Function) -> Function:
    """A large `kernel` with one caller. Each level of real calls optimises all the code below it once more."""
    return compiled(function, _nrt=False, inline="always")


def _compile(function: Function, **options: Any) -> Function:
    dispatcher = njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    if not config.DISABLE_JIT:  # numba would compile the function anew for each constant that a kernel passes to it
        template = dispatcher.get_call_template
        dispatcher.get_call_template = lambda given, keywords: template(list(map(types.unliteral, given)), keywords)
    return cast("Function", dispatcher)


@cache
def _announce_compiling() -> None:
    log.info("compiling kernels, which takes some seconds; `isdr compile` does it once, ahead of any run")


@cache
def _source_digest() -> str:
    return xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))))

"""The two decorators that turn Python into machine code.

Kernels allocate nothing through numba and never use `fastmath`, which would undo the error-free
sums that double-double arithmetic rests on.
"""

import hashlib
import inspect
import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

from livefit.values import limits
from livefitd.native.cache import EntryCache
from livefitd.native.machine import require_64_bits, warn_without_fma

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("livefitd")

COMPILED_SOURCES = (
    *(
        Path(__file__).parents[1] / name
        for name in ("native", "stats", "trends", "cells", "engine", "decoding.py")
    ),
    Path(limits.__file__).parent,
)
"""Every file whose kernels, constants or options can reach machine code."""

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_ELEMENTS: dict[Any, Any] = {
    NDArray[np.float64]: types.float64,
    NDArray[np.int64]: types.int64,
    NDArray[np.int32]: types.int32,
    NDArray[np.uint8]: types.uint8,
}
_entries: list[tuple[Any, tuple[Any, ...]]] = []
_compiling = threading.Lock()


def fingerprint(sources: Iterable[Path]) -> str:
    """numba notices a change only in an entry's own file, not in what that calls or reads."""
    files = (file for each in sources for file in (each, *sorted(each.rglob("*.py"))))
    texts = [file.read_bytes() for file in files if file.is_file()]
    return hashlib.sha256(b"".join(texts)).hexdigest()[:12]


_FINGERPRINT = fingerprint(COMPILED_SOURCES)


def kernel(function: F) -> F:
    """A function that only other kernels and entries call."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def entry(function: F) -> F:
    """A kernel that Python calls. Its annotations are its one signature; see `compile_entries`."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = EntryCache(function, _FINGERPRINT)
    parameters = inspect.signature(function).parameters.values()
    _entries.append((dispatcher, tuple(_numba_type(each.annotation) for each in parameters)))
    return cast(F, dispatcher)


def compile_entries(*only: Any) -> None:
    """Compile, or load from the cache, these entries, or every one that was imported so far.

    Left alone, numba would compile again for each read-only or unaligned variant of an array.
    """
    announced = False
    with _compiling:
        for dispatcher, signature in [each for each in _entries if each[0] in only or not only]:
            require_64_bits()
            target, _, features = dispatcher.targetctx.codegen().magic_tuple()
            warn_without_fma(target, features)
            dispatcher.compile(signature)
            if dispatcher.stats.cache_misses and not announced and not only:
                announced = True
                log.info("compiling the kernels; this takes about a minute, once")
            dispatcher.disable_compile()
            _entries.remove((dispatcher, signature))


def _numba_type(annotation: Any) -> Any:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    element = _ELEMENTS[annotation]
    return types.Array(element, 1, "C", readonly=True, aligned=False)

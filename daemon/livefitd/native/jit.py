"""The two decorators that turn Python into machine code.

Kernels allocate nothing through numba and never use `fastmath`, which would undo the error-free
sums that double-double arithmetic rests on.
"""

import hashlib
import inspect
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from livefit.values import limits
from livefitd.native import linking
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

_PROGRESS_SECONDS = 3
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
    linking.register(function, _OPTIONS)
    return function


def long(function: F) -> F:
    """Below `entry`: other threads run meanwhile, and must leave its memory alone."""
    function.is_long = True  # type: ignore[attr-defined]
    return function


def entry(function: F) -> F:
    """A kernel that Python calls. Its annotations are its one signature; see `compile_entries`."""
    dispatcher = numba.njit(**_OPTIONS, nogil=hasattr(function, "is_long"))(function)
    dispatcher._cache = EntryCache(function, _FINGERPRINT)
    parameters = inspect.signature(function).parameters.values()
    _entries.append((dispatcher, tuple(_numba_type(each.annotation) for each in parameters)))
    return cast(F, dispatcher)


def compile_entries(*only: Any, aside: Sequence[Any] = ()) -> None:
    """Compile, or load from the cache, these entries, or every one that was imported so far.

    Left alone, numba would compile again for each read-only or unaligned variant of an array.
    With a cold cache, a second process compiles those that are set `aside` into it meanwhile.
    """
    with _compiling, ExitStack() as helping:
        wanted = [each for each in _entries if each[0] in only or not only]
        # A small one comes first, to show quickly whether the cache is cold.
        wanted.sort(key=lambda each: (each[0] in aside, len(each[0].py_func.__code__.co_code)))
        reported_at = None
        for done, (dispatcher, signature) in enumerate(wanted, 1):
            require_64_bits()
            target, _, features = dispatcher.targetctx.codegen().magic_tuple()
            warn_without_fma(target, features)
            if dispatcher in aside:
                helping.close()
            dispatcher.compile(signature)
            dispatcher.disable_compile()
            _entries.remove((dispatcher, signature))
            if not dispatcher.stats.cache_misses or only:
                continue
            if reported_at is None and aside and dispatcher._cache.can_be_saved():
                helping.enter_context(_compiled_by_another(aside))
            if reported_at is None or time.monotonic() > reported_at + _PROGRESS_SECONDS:
                log.info("compiling the kernels, which is needed once: %d of %d", done, len(wanted))
                reported_at = time.monotonic()


@contextmanager
def _compiled_by_another(entries: Sequence[Any]) -> Iterator[None]:
    """Waits for it at the end. Whatever it fails at, this process compiles after all."""
    if (os.cpu_count() or 1) == 1 or not sys.executable:
        yield
        return
    names = [f"{each.py_func.__module__}:{each.__name__}" for each in entries]
    script = (
        f"import pkgutil, sys; from {__name__} import compile_entries; "
        "compile_entries(*map(pkgutil.resolve_name, sys.argv[1:]))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-c", script, *names]
    with subprocess.Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=environment):
        yield


def _numba_type(annotation: Any) -> Any:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    element = _ELEMENTS[annotation]
    return types.Array(element, 1, "C", readonly=True, aligned=False)

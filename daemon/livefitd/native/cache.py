"""Machine code kept between runs. Whatever is wrong with it costs a compile, never the start.

numba's own cache raises on a damaged file, a full disk or the lack of a writable folder, runs
damaged code that still unpickles, and trusts any folder.
"""

import functools
import hashlib
import inspect
import logging
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

log = logging.getLogger("livefitd")


class EntryCache:
    """Takes the place of a dispatcher's cache. A new fingerprint overwrites the old one's files."""

    cache_path = None

    def __init__(self, function: Callable[..., Any], fingerprint: str) -> None:
        self._source = Path(inspect.getfile(function)).absolute()
        self._name = f"{self._source.stem}.{function.__name__}"
        self._fingerprint = fingerprint
        self._damaged: set[Path] = set()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        key = self._key(signature, context.codegen())
        for folder in _folders(self._source.parent):
            try:
                if (found := self._files(folder).load(key)) is None:
                    continue
                checksum, code = found
                if checksum == _checksum(key, code):
                    return CompileResult._rebuild(context, *pickle.loads(code))
            except Exception:  # unpickling damaged bytes can raise anything
                self._damaged.add(folder)
            _warn_once(f"the compile cache in {folder} is damaged, so kernels are compiled again")
        return None

    def can_be_saved(self) -> bool:
        return any(map(_is_writable, _folders(self._source.parent)))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        key, code = self._key(signature, result.codegen), dumps(result._reduce())
        folders = [each for each in _folders(self._source.parent) if _is_writable(each)]
        cause = "no folder can be written"
        for folder in folders:
            try:
                for old in folder.glob(f"{self._name}-*.nb[ic]"):  # as version 0.1 named them
                    old.unlink(missing_ok=True)
                files = self._files(folder)
                if folder in self._damaged:
                    files.flush()
                files.save(key, (_checksum(key, code), code))
                return
            except OSError as error:
                cause = f"{folder}: {error.strerror}"
        _warn_once(
            f"cannot keep the compiled kernels ({cause}), so the next start compiles them again; "
            "set NUMBA_CACHE_DIR to a folder of this user's that has room"
        )

    def _key(self, signature: Any, codegen: Any) -> str:
        return repr((self._fingerprint, numba.__version__, signature, codegen.magic_tuple()))

    def _files(self, folder: Path) -> Any:
        name = f"{self._name}.{sys.implementation.cache_tag}{sys.abiflags}"
        return IndexDataCacheFile(str(folder), name, self._fingerprint)


def _checksum(key: str, code: bytes) -> bytes:
    """It covers the key too: the index is written first, so it may point at older code."""
    return hashlib.sha256(key.encode() + code).digest()


@functools.cache
def _folders(package: Path) -> list[Path]:
    """Where to look, as far as the first folder that can be written."""
    folders = []
    for folder in _candidates(package):
        if os.path.isdir(folder):
            folders.append(folder)
            if _is_writable(folder):
                break
    return folders


def _candidates(package: Path) -> Iterator[Path]:
    if chosen := numba.config.CACHE_DIR:
        yield from _private_folder(Path(chosen), package)
    beside = package / "__pycache__"  # Python itself runs what it finds here
    with suppress(OSError):
        beside.mkdir(exist_ok=True)
    yield beside
    with suppress(RuntimeError):  # there is no home
        if (home := platformdirs.user_cache_path("livefit")).is_absolute():
            yield from _private_folder(home, package)
    with suppress(FileNotFoundError):  # there is no temporary directory
        temporary = Path(tempfile.gettempdir(), f"livefit-cache-{os.geteuid()}")
        yield from _private_folder(temporary, package)


def _private_folder(root: Path, package: Path) -> Iterator[Path]:
    """The package's folder under `root`, unless another user could put a pickle into it."""
    name = f"{package.name}-{hashlib.sha256(bytes(package)).hexdigest()[:12]}"
    folder = Path(os.path.realpath(root), name)
    owners = (0, os.geteuid(), package.stat().st_uid)  # the last could change the code itself
    for step in (*reversed(folder.parents), folder):
        try:
            with suppress(FileExistsError):
                step.mkdir(0o700)
            status = step.lstat()
        except OSError:
            return
        others = stat.S_IWOTH | (0 if status.st_gid == os.getegid() else stat.S_IWGRP)
        # In a sticky folder, such as /tmp, others cannot replace the next step.
        guarded = status.st_mode & stat.S_ISVTX and step != folder
        if status.st_uid not in owners or (status.st_mode & others and not guarded):
            _warn_once(f"no compile cache is kept in {root}: another user can write to {step}")
            return
    yield folder


def _is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK | os.X_OK, effective_ids=True)


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)

import ast
import errno
import inspect
import os
import runpy
import shutil
import sys
import tempfile
from importlib import import_module
from itertools import product
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

import livefitd.server.core  # noqa: F401 (imports every kernel)
from livefitd.native import cache, jit
from livefitd.native.jit import COMPILED_SOURCES, fingerprint


@pytest.mark.parametrize("changed", ["one.py", "folder/plain.py", "folder/deeper/kernel.py"])
def test_any_source_changes_the_fingerprint(tmp_path, changed):
    sources = [tmp_path / "one.py", tmp_path / "folder"]
    (tmp_path / changed).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / changed).write_text("A = 1")
    before = fingerprint(sources)
    (tmp_path / changed).write_text("A = 2")
    assert fingerprint(sources) != before


def is_covered(module):
    return any(Path(module.__file__).is_relative_to(source) for source in COMPILED_SOURCES)


def test_the_fingerprint_covers_every_kernel_and_every_constant_that_it_imports():
    ours = [module for name, module in sys.modules.items() if name.startswith("livefitd.")]
    compiled = [each for each in ours if {"kernel", "entry", "intrinsic"} & vars(each).keys()]
    assert len(compiled) > 20
    for module in compiled:
        assert is_covered(module), module
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("livefit"):
                source = import_module(node.module)  # some are imported only on first use
                for value in (getattr(source, each.name) for each in node.names):
                    origin = value if inspect.ismodule(value) else source
                    assert callable(value) or is_covered(origin), (module, origin)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Sets up a tiny entry as a new process would. Returns whether it came from the cache."""
    (tmp_path / "package").mkdir()
    (source := tmp_path / "package/tiny.py").write_text(
        "def tiny(number: int) -> int:\n    return number + 1\n"
    )
    monkeypatch.setattr(jit, "_entries", [])
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "chosen"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "chosen"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))

    def start():
        cache._folders.cache_clear()
        tiny = jit.entry(runpy.run_path(str(source), run_name=__name__)["tiny"])
        jit.compile_entries()
        assert tiny(41) == 42
        return bool(tiny.stats.cache_hits)

    return start


def cached(folder):
    return sorted(folder.rglob("*.nb[ic]"))


def with_broken_machine_code(content):
    """It still unpickles."""
    at = content.index(b"\x7fELF") + 64
    return content[:at] + bytes(200) + content[at + 200 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        *product(
            ["nbi", "nbc"],
            [lambda _: b"", lambda whole: whole[:-20], lambda whole: bytes(len(whole))],
        ),
        ("nbc", with_broken_machine_code),
    ],
)
def test_a_damaged_file_is_replaced(start, tmp_path, suffix, damage):
    assert not start()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [start(), start()] == [False, True]


def test_a_full_disk_neither_stops_the_start_nor_leaves_old_code_in_use(start, monkeypatch, caplog):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    start()
    monkeypatch.setattr(jit, "_FINGERPRINT", "upgraded")
    with monkeypatch.context() as disk:
        disk.setattr(IndexDataCacheFile, "_save_data", fail)  # the small index still fits
        assert [start(), start()] == [False, False]
    assert caplog.text.count("No space left") == 1
    assert [start(), start()] == [False, True]


def test_the_first_folder_that_can_be_made_is_used_or_none(start, tmp_path):
    for place in ("chosen", "package/__pycache__", "home", "temporary"):
        assert [start(), start()] == [False, True]
        assert len(cached(tmp_path / place)) == len(cached(tmp_path)) == 2
        shutil.rmtree(tmp_path / place)
        (tmp_path / place).touch()  # stops root too, as permissions would not
    assert [start(), start()] == [False, False]


def test_a_cache_that_is_only_readable_is_used(start, monkeypatch):
    start()
    monkeypatch.setattr(cache, "_is_writable", lambda _: False)
    assert start()


@pytest.mark.parametrize("level", ["folder", "parent"])
@pytest.mark.parametrize("how", ["mode", "owner"])
def test_a_folder_that_another_user_could_fill_is_left_alone(
    start, tmp_path, monkeypatch, caplog, level, how
):
    start()
    folder = cached(tmp_path)[0].parents[level == "parent"]
    if how == "mode":
        folder.chmod(0o1777 if level == "folder" else 0o777)
    else:
        lstat = Path.lstat

        def as_planted(path):
            status = lstat(path)
            return os.stat_result((*status[:4], 54321, *status[5:])) if path == folder else status

        monkeypatch.setattr(Path, "lstat", as_planted)
    assert [start(), start()] == [False, True]
    assert len(cached(tmp_path / "package")) == 2
    assert f"another user can write to {folder}" in caplog.text


def test_files_of_other_versions_do_not_pile_up(start, tmp_path, monkeypatch):
    start()
    files = cached(tmp_path)
    files[0].with_name("tiny.tiny-0123456789ab-1.py311.1.nbc").touch()
    monkeypatch.setattr(jit, "_FINGERPRINT", "upgraded")
    assert not start()
    assert cached(tmp_path) == files

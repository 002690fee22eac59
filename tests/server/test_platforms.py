"""Machines that lack something get words, not a crash."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

import livefit
import livefitd
from livefitd.cli.main import main
from livefitd.native.machine import warn_without_fma


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


@pytest.mark.parametrize(("built_for", "refused"), [("+sse3,+avx2", True), ("+sse3", False)])
def test_polars_is_refused_only_if_its_runtime_needs_more_than_the_cpu_has(
    tmp_path, built_for, refused
):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    on_an_old_cpu = f"""
import importlib.util, sys, _polars_runtime_32 as runtime
runtime.BUILD_FEATURE_FLAGS = {built_for!r}
folder = importlib.util.find_spec("polars").submodule_search_locations[0]
spec = importlib.util.spec_from_file_location("polars._cpu_check", folder + "/_cpu_check.py")
spec.loader.exec_module(check := sys.modules.setdefault(spec.name, type(sys)(spec.name)))
check._read_cpu_flags = lambda: dict(sse3=True, avx2=False)
from livefitd.__main__ import run
run()
"""
    done = python(
        on_an_old_cpu, "feed", tmp_path / "a.csv", "--stream=s", "--x=x", "--y=y", "--dry-run"
    )
    assert (done.returncode, "polars[rtcompat]" in done.stderr) == (refused, refused), done.stderr
    assert "Traceback" not in done.stderr


def test_a_32_bit_python_is_refused(tmp_path, monkeypatch):
    serve = "import sys, livefitd.cli.main as m, livefitd.server.daemon; sys.maxsize = 2**31 - 1"
    done = python(f"{serve}; m.main()", "serve", "--data-dir", tmp_path, "--endpoint", "none")
    assert done.returncode == 1 and "needs a 64-bit Python" in done.stderr
    monkeypatch.setattr(sys, "maxsize", 2**31 - 1)
    for name in livefitd.__all__:
        with pytest.raises(livefit.Refused, match="64-bit"):
            getattr(livefitd, name)


@pytest.mark.parametrize(
    ("target", "features", "lines"),
    [
        ("x86_64-unknown-linux-gnu", "+avx,-fma,-fma4", 1),
        ("x86_64-unknown-linux-gnu", "+avx,+fma,-fma4", 0),
        ("aarch64-unknown-linux-gnu", "+neon", 0),
    ],
)
def test_a_cpu_without_fma_gets_one_line(caplog, target, features, lines):
    for _ in range(2):
        warn_without_fma(target, features)
    assert caplog.text.count("no FMA") == lines


def test_the_client_imports_without_what_windows_lacks():
    done = python("""
import os, sys, numpy, msgpack, zmq, asyncio
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "livefitd"]))
del os.fork, os.register_at_fork, os.getuid, os.geteuid
from livefit import AsyncClient, Client
Client().close()
""")
    assert done.returncode == 0, done.stderr


def test_a_file_that_ends_early_is_not_taken_for_the_user_giving_up(monkeypatch):
    def end_early(*_, **__):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("livefitd.server.config.load_config", end_early)
    result = CliRunner().invoke(main, ["keygen", "name", "--role", "read"])
    assert result.exit_code == 1 and "Ran out of input" in result.stderr

import os
import re
import socket
from functools import partial
from pathlib import Path

import pytest

import livefit
from daemons import Daemon, run
from livefitd.server import cgroup
from livefitd.server.config import load_config

SHIPPED = Path(__file__).parents[2] / "config/livefit.toml"


def test_flags_win_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch):
    file = tmp_path / "livefit.toml"
    file.write_text('\ufeffendpoint = "file"\ndata_dir = "data"\nmemory_limit = "1GB"\n')
    monkeypatch.setenv("LIVEFIT_ENDPOINT", "environment")
    monkeypatch.setenv("LIVEFIT_MEMORY_LIMIT", "2MiB")
    config = load_config(file, endpoint="flag", data_dir=None)
    assert (config.endpoint, config.memory_limit, config.data_dir) == (
        "flag",
        2 << 20,
        tmp_path / "data",
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('endpont = "x"', "endpont"),
        ('[streams."a"]\nkep = 1', "kep"),
        ("[streams]\nkeep = 1", "tables"),
        ("keep 1", "line 1"),
    ],
)
def test_a_wrong_file_is_an_error_that_names_the_cause(tmp_path, text, cause):
    (tmp_path / "livefit.toml").write_text(text)
    with pytest.raises(livefit.BadRequest, match=cause):
        load_config(tmp_path / "livefit.toml")


@pytest.mark.parametrize(
    ("groups", "mounted", "files"),
    [
        ("0::/", "/", {"memory.max": 600}),
        ("0::/a/b", "/", {"a/memory.max": 600, "a/b/memory.max": "max", "c/memory.max": 300}),
        ("0::/a/b", "/", {"a/memory.max": 900, "a/b/memory.high": 600}),
        ("4:memory:/a/b\n3:cpu:/c\n0::/", "/", {"memory/a/memory.limit_in_bytes": 600}),
        ("4:memory:/docker/1/a", "/docker/1", {"memory/a/memory.limit_in_bytes": 600}),
        (
            "4:memory:/",
            "/",
            {"memory/memory.stat": f"rss 5\nhierarchical_memory_limit {600 << 20}"},
        ),
    ],
)
def test_the_default_memory_limit_lies_within_the_tightest_cgroup(
    tmp_path, monkeypatch, groups, mounted, files
):
    monkeypatch.setattr(cgroup, "memory_limits", partial(cgroup.memory_limits, tmp_path))
    half_of_machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
    assert load_config(None).memory_limit == half_of_machine
    for name, content in {
        "proc/self/cgroup": groups,
        "proc/self/mountinfo": f"40 36 0:36 {mounted} /sys/fs/cgroup/memory rw - cgroup cgroup rw",
        **{f"sys/fs/cgroup/{name}": content for name, content in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content << 20 if type(content) is int else content}\n")
    assert load_config(None).memory_limit == 200 << 20


def test_a_user_with_no_home_is_asked_only_for_a_data_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert load_config(None, data_dir=tmp_path).data_dir == tmp_path
    with pytest.raises(livefit.BadRequest, match="--data-dir"):
        load_config(None)


def test_the_shipped_file_and_its_examples_are_valid(tmp_path):
    assert load_config(SHIPPED) == load_config(None)
    (tmp_path / "all.toml").write_text(
        re.sub(r"^# (?=\[|\w+ = )", "", SHIPPED.read_text(), flags=re.M)
    )
    assert list(load_config(tmp_path / "all.toml").streams) == [
        "*",
        "battery/*",
        "tank/*",
        "probe/*",
        "office",
    ]


@pytest.mark.slow
def test_settings_in_the_file_lie_under_configure_and_never_discard_unasked(tmp_path):
    file = tmp_path / "livefit.toml"
    file.write_text('[streams."*"]\nkeep = 50\ndegree = 2\n[streams."a*"]\nkeep = 60\n')
    with Daemon(tmp_path, "--config", file) as daemon, daemon.client() as client:
        client.configure("*", degree=3)
        client.add("a", y=range(100))
        assert (client.streams()["rows"][0], client.fit("a").degree) == (60, 3)
        client.flush()
        daemon.stop()
        file.write_text('[streams."*"]\nkeep = 5\n')
        refused = run(
            "serve", "--config", file, "--data-dir", daemon.data_dir, "--endpoint", daemon.endpoint
        )
        assert refused.returncode == 1 and "keep=5 folds 55" in refused.stderr
    with Daemon(tmp_path, "--config", file, "--force") as daemon, daemon.client() as client:
        assert (client.streams()["rows"][0], client.fit("a").n) == (5, 100)


def test_systemd_hears_when_the_daemon_is_ready_and_names_stay_text_in_the_log(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.settimeout(30)
        systemd.bind(f"\0livefit-test-{os.getpid()}")
        with Daemon(
            tmp_path, env=os.environ | {"NOTIFY_SOCKET": f"@livefit-test-{os.getpid()}"}
        ) as daemon:
            assert systemd.recv(100) == b"READY=1"
            with daemon.client() as client:
                client.add("evil\x1b[2J\nINFO forged", y=None)
            assert r"evil\x1b[2J\nINFO forged" in daemon.log

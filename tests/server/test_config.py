import os
import re
import socket
from pathlib import Path

import pytest

import livefit
from daemons import Daemon, run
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


def test_the_shipped_file_and_its_examples_are_valid(tmp_path):
    assert load_config(SHIPPED) == load_config(None)
    (tmp_path / "all.toml").write_text(
        re.sub(r"^# (?=\[|\w+ = )", "", SHIPPED.read_text(), flags=re.M)
    )
    assert list(load_config(tmp_path / "all.toml").streams) == ["*", "battery/*"]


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

import resource
import signal
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import livefit
import livefitd
from daemons import Daemon, Wire, eventually, run
from exact import T
from kill_trial import run_kill_trial
from livefitd.storage import journal, store
from livefitd.storage.commit import LOG
from livefitd.storage.reader import reading


def everything(client):
    fits = [
        client.fit(name, **span)
        for name in client.streams()["stream"]
        for span in ({}, {"last": 5})
    ]
    return (
        [{**fit.to_dict(), "age": 0, "queried": 0} for fit in fits],
        client.settings("faded"),
    )


def fill(client):
    times = T + np.arange(5000)
    with livefitd.embedded() as edge:
        edge.add("merged", y=times, time=times)
        export = edge.export()
    client.configure("faded", half_life="10m", degree=2, missing=[-1])
    client.merge(export)
    for name in ("faded", "merged", "cut", "gone"):
        for rows in np.array_split(times, 7):
            client.add([name, "mixed"] * len(rows), y=np.sin(rows).repeat(2), time=rows.repeat(2))
    client.add("faded", y=-1)
    client.add("cut", y=1, time=T, once="job")
    client.delete("cut", start=T + 4990)
    client.drop("gone")
    client.add("reused", {"a": [1, 2, 3]}, [3, 5, 8], weight=[1, 2, 3])
    client.flush()
    return export


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_restart_gives_the_same_answers(tmp_path, how):
    with Daemon(tmp_path) as daemon, daemon.client() as client:
        export = fill(client)
        before = everything(client)
        assert daemon.stop(how) == (-how if how == signal.SIGKILL else 0)
        daemon.start()
        assert everything(client) == before
        client.add("cut", y=1, time=T, once="job")
        assert client.flush().repeated == 1
        client.merge(export, replace=True)
        assert client.fit("merged").n == 10_000


def test_checkpoints_trim_the_log_and_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "SMALLEST_SWEPT_LOG_BYTES", 0)
    names = [f"s/{at}" for at in range(300)]
    with livefitd.embedded(tmp_path) as client:
        client.configure("*", keep=8)
        for step in range(300):
            client.add(names * 3, np.full(900, step), np.arange(900) * step, time=T)
            client.flush()
        before = client.fits()["slope"]
    with reading(tmp_path / "livefit.db") as reader:
        assert len(list(reader.read(LOG))) < 100
    with livefitd.embedded(tmp_path) as client:
        assert (client.fits()["slope"] == before).all() and set(client.fits()["n"]) == {900}


def test_one_fast_stream_costs_almost_no_disk(tmp_path):
    x = np.arange(2_000_000.0)
    with livefitd.embedded(tmp_path) as client:
        client.add("s", x, x)
    assert (tmp_path / "livefit.db").stat().st_size < 1_000_000


@pytest.mark.slow
def test_four_producers_while_the_daemon_is_killed(tmp_path):
    assert run_kill_trial(tmp_path, kills=4) > 0


def test_the_store_is_private_and_fully_synced(tmp_path):
    with livefitd.embedded(tmp_path / "data") as client:
        client.add("s", 1, 1)
        client.flush()
        assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "data").iterdir()} == {
            0o600
        }
    assert stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o700
    with closing(store.Store(tmp_path / "data/livefit.db")) as opened:
        assert opened.connection.execute("PRAGMA synchronous").fetchone() == (2,)


def test_a_second_daemon_says_who_holds_the_directory(daemon, tmp_path):
    result = run("serve", "--endpoint", f"ipc://{tmp_path}/s", "--data-dir", daemon.data_dir)
    assert result.returncode == 1
    assert f"process id {daemon.process.pid}, on {daemon.endpoint}" in result.stderr


def newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 3")


def lose_a_stream(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            "DELETE FROM records WHERE kind = 0 AND key = (SELECT min(key) FROM records WHERE "
            "kind = 0)"
        )


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (newer, "format version 3"),
        (lose_a_stream, "should hold"),
        (lambda path: path.write_bytes(b""), "not a livefit store"),
        (lambda path: path.write_bytes(b"x,y\n" * 9999), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:100_000]), "damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b"reused", b"reuseD")),
            "checksum",
        ),
    ],
)
def test_a_newer_or_damaged_store_is_refused_and_left_untouched(tmp_path, harm, message):
    with livefitd.embedded(tmp_path) as client:
        fill(client)
    harm(tmp_path / "livefit.db")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(livefit.Error, match=message), livefitd.embedded(tmp_path):
        pass
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_backup_under_load_restores(daemon, tmp_path):
    x, restored = np.arange(1000.0), tmp_path / "livefit.db"
    with daemon.client() as client, ThreadPoolExecutor() as pool:
        client.add("s", x, 2 * x)
        client.flush()
        backup = pool.submit(run, "backup", restored, "--endpoint", daemon.endpoint)
        eventually(lambda: client.add(["s"] * 1000, x, 2 * x) or backup.done(), 200)
    assert backup.result().returncode == 0
    with livefitd.embedded(tmp_path) as client:
        assert client.fit("s").n % 1000 == 0 and client.fit("s").slope == 2


@pytest.mark.slow
def test_a_full_disk_acknowledges_nothing_and_loses_nothing(tmp_path):
    x = np.arange(1000.0)
    with (
        Daemon(tmp_path) as daemon,
        daemon.client(timeout=1) as client,
        Wire(daemon.endpoint) as wire,
    ):
        client.add("acknowledged", x, x)
        client.flush()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        client.add("held", x, x)
        with pytest.raises(livefit.Timeout, match="cannot write to its disk"):
            client.flush()
        assert wire.ask({"op": "add", "stream": "other", "y": 1})["error"]["code"] == "storage"
        assert not wire.ask({"op": "status"})["status"]["healthy"]
        client._connection.timeout = 60
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert client.flush().added == 1000
        daemon.kill()
        daemon.start()
        assert client.streams()["n"].tolist() == [1000, 1000]

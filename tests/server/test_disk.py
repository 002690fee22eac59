"""What the daemon asks of its disk, and what it does when the disk refuses."""

import ctypes
import gzip
import os
import resource
import shutil
import sqlite3
import tracemalloc
from contextlib import closing, contextmanager
from pathlib import Path

import msgpack
import numpy as np
import pytest

import livefit
import livefitd
from cores import ask, new_core
from daemons import Daemon, Wire, eventually, run, whole_state
from exact import T
from livefitd.server.config import Config
from livefitd.server.loop import Server
from livefitd.storage import journal, store, table, writer
from livefitd.storage.backup import back_up
from livefitd.storage.commit import LOG, Commit, Record
from livefitd.storage.reader import reading

NOW = T * 10**9
X = np.arange(20_000.0)
UNLIMITED = resource.RLIM_INFINITY


def written_bytes():
    return int(Path("/proc/self/io").read_text().partition("wchar:")[2].split()[0])


def size_of(directory):
    return sum(file.stat().st_size for file in directory.glob("livefit.db*"))


def contents(directory):
    return {file.name: file.read_bytes() for file in directory.glob("*livefit.db*")}


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, UNLIMITED))


def obey_permissions():
    """Root gives up its right to ignore them. For anyone else this fails, and is not needed."""
    drop_capability, override, read_search = 24, 1, 2
    for capability in (override, read_search):
        ctypes.CDLL(None).prctl(drop_capability, capability)


@contextmanager
def stored_core(path):
    store.create(path)
    with closing(store.Store(path)) as file:
        yield new_core(NOW), file


def add_streams(client, count):
    client.configure("*", keep=100_000)
    for at in range(count):
        client.add(f"s/{at}", X, X, time=T + X)
    client.flush()


def test_a_lone_sample_writes_little(tmp_path):
    with livefitd.embedded(tmp_path) as client, Wire(client.endpoint) as wire:
        client.add([f"s/{at}" for at in range(2000)], X[:2000], X[:2000])
        client.flush()
        before = written_bytes()
        for at in range(20):
            client.add(f"s/{at}", 1, 2)
            client.flush()
            assert wire.ask({"op": "add", "stream": f"new/{at}", "y": 1})["ok"]
        assert written_bytes() - before < 40 * 1000


def test_a_trickle_is_stored_as_little_more_than_its_numbers(tmp_path):
    with stored_core(path := tmp_path / "livefit.db") as (core, file):
        producer = ask(core, {"op": "hello"}, NOW)["producer"]
        for seq in range(1, 201):
            numbering = {"producer": producer, "seq": seq, "confirmed": 0}
            sample = {"stream": "ab"[seq % 2], "x": seq, "y": seq, "time": T - seq}
            last = {"op": "add", **numbering, **sample}
            assert ask(core, last, NOW)["ok"]
            if seq == 100:
                file.write(core.commit())
        file.write(core.commit())
    assert Path(f"{path}-recent").stat().st_size < 100 * 32
    restored = new_core(NOW, path)
    for request in (last, {**last, "seq": 150}, {"op": "samples", "stream": "a"}):
        assert ask(restored, request, NOW) == ask(core, request, NOW)


def test_recent_commits_move_to_the_table_and_are_not_read_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_RECENT_BYTES", 1000)
    with stored_core(path := tmp_path / "livefit.db") as (core, file):
        for at in range(1, 60):
            ask(core, {"op": "add", "stream": "s", "x": at, "y": at}, NOW)
            file.write(core.commit())
            back_up(path, copy := tmp_path / "copy.db")
            assert ask(new_core(NOW, copy), {"op": "fit", "stream": "s"}, NOW)["fit"]["n"] == at
    assert Path(f"{path}-recent").stat().st_size < 2000
    assert ask(new_core(NOW, path), {"op": "fit", "stream": "s"}, NOW)["fit"]["n"] == 59


@pytest.mark.parametrize(
    "remove",
    [
        lambda client: client.drop("*"),
        lambda client: client.drop("s/*"),
        lambda client: [client.delete(f"s/{at}", start=T + 10) for at in range(20)],
        lambda client: client.configure("s/*", keep=10, force=True),
    ],
)
def test_the_store_and_its_backup_shrink(tmp_path, remove, monkeypatch):
    monkeypatch.setattr(store, "_PROMPT_SHRINK_SECONDS", 0)
    with livefitd.embedded(data := tmp_path / "data") as client:
        client.add(["stays", *(f"s/{at}" for at in range(20))], X[:21], X[:21], time=T)
        add_streams(client, 20)
        client.add(["s/0", "stays"] * 1000, X[:2000], X[:2000], time=T + 20)
        client.flush()
        assert size_of(data) > 9e6
        remove(client)
        eventually(lambda: size_of(data) < 3e6)
        back_up(data / "livefit.db", tmp_path / "livefit.db")
        before = whole_state(client)
    with closing(sqlite3.connect(tmp_path / "livefit.db")) as copy:
        assert copy.execute("PRAGMA freelist_count").fetchone() == (0,)
    for directory in (data, tmp_path):
        with livefitd.embedded(directory) as client:
            assert whole_state(client) == before


@pytest.mark.slow
def test_a_daemon_starts_on_a_full_disk_and_can_be_backed_up(tmp_path):
    with livefitd.embedded(tmp_path / "data") as client:
        add_streams(client, 1)
    with Daemon(tmp_path, preexec_fn=fill_the_disk) as daemon, daemon.client() as client:
        assert client.fit("s/0").n == len(X)
        assert "cannot write to its disk" in client.status()["problem"]
        back_up(daemon.data_dir / "livefit.db", tmp_path / "livefit.db")
        client.add("s/0", 1, 1)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
        assert client.flush().added == 1 and client.status()["healthy"]
    for directory, count in ((tmp_path, len(X)), (daemon.data_dir, len(X) + 1)):
        with livefitd.embedded(directory) as client:
            assert client.fit("s/0").n == count


@pytest.mark.slow
def test_refusals_name_their_cause_and_a_read_only_store_is_backed_up(tmp_path):
    data, copy = tmp_path / "data", tmp_path / "livefit.db"
    with livefitd.embedded(tmp_path / "running") as client:
        add_streams(client, 1)
        client.add("s/0", 1, 1)
        client.flush()
        shutil.copytree(tmp_path / "running", data, ignore=shutil.ignore_patterns("*-shm"))
    before = contents(data)

    def refusal(*command, preexec_fn=obey_permissions):
        result = run(*command, "--data-dir", data, preexec_fn=preexec_fn)
        assert result.returncode == 1 and result.stderr.count("\n") == 1
        assert "damaged" not in result.stderr
        return result.stderr

    assert f"cannot write {copy}" in refusal("backup", copy, preexec_fn=fill_the_disk)
    (data / "livefit.db").chmod(0)
    assert "Permission denied" in refusal("backup", copy)
    assert "Permission denied" in refusal("serve", "--endpoint", f"ipc://{tmp_path}/s")
    for path in (*data.iterdir(), data):
        path.chmod(0o500)
    assert run("backup", copy, "--data-dir", data, preexec_fn=obey_permissions).returncode == 0
    assert contents(data) == before
    data.chmod(0o700)
    with livefitd.embedded(tmp_path) as client:
        assert client.fit("s/0").n == len(X) + 1


def test_a_state_is_stored_in_pieces_and_outside_msgpack(tmp_path, monkeypatch):
    def pack_little(value, pack=msgpack.packb):
        packed = pack(value)
        assert len(packed) < 100_000
        return packed

    monkeypatch.setattr(table, "_PIECE_BYTES", 9999)
    with stored_core(path := tmp_path / "livefit.db") as (core, file):
        ask(core, {"op": "configure", "pattern": "s", "settings": {"keep": len(X)}}, NOW)
        ask(core, {"op": "add", "stream": "s", "y": X.tobytes(), "time": X.tobytes()}, NOW)
        for start in (15_000, 10_000):  # the second has fewer pieces
            assert ask(core, {"op": "delete", "stream": "s", "start": start}, NOW)["ok"]
            with monkeypatch.context() as patch:
                patch.setattr(msgpack, "packb", pack_little)
                file.write(core.commit())
        longest = file.connection.execute("SELECT max(length(body)) FROM records").fetchone()
    assert longest == (9999,)
    request = {"op": "samples", "stream": "s"}
    assert ask(new_core(NOW, path), request, NOW) == ask(core, request, NOW)


def test_a_commit_that_can_never_be_written_stops_the_daemon(tmp_path, monkeypatch, caplog):
    server = Server(Config("tcp://127.0.0.1:*", tmp_path))
    monkeypatch.setattr(server._core, "commit", lambda: Commit(1, [Record(LOG, 1, object())]))
    with Wire(server.endpoint) as wire, pytest.raises(livefit.Error, match="cannot be written"):
        wire.send({"op": "add", "stream": "s", "y": 1})
        server.run()
    assert "TypeError" in caplog.text


def test_a_commit_of_every_stream_copies_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_COPIED_BYTES", 10**6)
    with livefitd.embedded(tmp_path) as client:
        add_streams(client, 40)
        tracemalloc.start()
        try:
            client.configure("*", missing=[-1])
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < 6 * 3 * X.nbytes


def test_no_change_slips_into_a_commit_that_is_being_copied(tmp_path, monkeypatch):
    """The disk refuses once, so that queries and a resent add meet the unfinished commit."""
    monkeypatch.setattr(journal, "_MOST_COPIED_BYTES", 0)
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0.01)
    write, refusing = store.Store.write, [True]

    def hesitant_write(self, commit):
        if commit.uncopied:
            late.send({"op": "add", "stream": "s/9", "x": 1, "y": 1})
            answers.append(late.socket.poll(100) and msgpack.unpackb(late.socket.recv()))
            if refusing:
                raise livefit.Refused("no room", "storage")
        write(self, commit)
        if commit.uncopied:
            shutil.copytree(tmp_path / "data", tmp_path / "copy")

    with livefitd.embedded(tmp_path / "data") as client:
        for at in range(10):
            client.add(f"s/{at}", X[:5], X[:5])
            client.flush()
        with Wire(client.endpoint) as wire, Wire(client.endpoint) as late:
            answers = []
            monkeypatch.setattr(store.Store, "write", hesitant_write)
            folding = {"op": "configure", "pattern": "*", "settings": {"keep": 2}, "force": True}
            assert wire.ask(folding)["held"]
            assert client.fit("s/9").n == 5 and not client.status()["healthy"]
            refusing.clear()
            eventually(lambda: client.status()["healthy"])
    assert not answers[0] and not any(answer and answer["ok"] for answer in answers)
    with livefitd.embedded(tmp_path / "copy") as client:
        assert set(client.streams()["n"]) == {5} and client.settings("s/9")["keep"] == 2


@pytest.fixture
def old_store(tmp_path):
    """Of version 1, as a kill leaves it: its log is only in the -wal file."""
    sample = gzip.decompress(
        Path(__file__).with_name("formats").joinpath("store-1.db.gz").read_bytes()
    )
    (whole := tmp_path / "whole").mkdir()
    (whole / "livefit.db").write_bytes(sample)
    with closing(sqlite3.connect(whole / "livefit.db")) as old:
        log = old.execute("SELECT * FROM records WHERE kind = ?", (LOG,)).fetchall()
        old.executescript(f"DELETE FROM records WHERE kind = {LOG}; PRAGMA journal_mode = WAL")
        with old:
            old.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", log)
        shutil.copytree(whole, tmp_path / "data")
    with livefitd.embedded(whole) as client:
        return tmp_path / "data", whole_state(client)


def version_of(directory):
    with reading(directory / "livefit.db") as reader:
        return reader.version


def check_opens(directory, state):
    for _ in range(2):
        with livefitd.embedded(directory) as client:
            assert whole_state(client) == state
            status = client.status()
            assert (status["producers"], status["cursors"]) == (1, 1)
    assert version_of(directory) == 2 and list(contents(directory)) == ["livefit.db"]


def test_an_old_store_is_backed_up_and_upgraded(old_store, tmp_path):
    data, state = old_store
    back_up(data / "livefit.db", tmp_path / "livefit.db")
    check_opens(tmp_path, state)
    check_opens(data, state)


@pytest.mark.slow
def test_an_old_store_is_served_untouched_until_there_is_room(old_store, tmp_path):
    data, state = old_store
    before = contents(data)
    with Daemon(tmp_path, preexec_fn=fill_the_disk) as daemon, daemon.client() as client:
        assert whole_state(client) == state and not client.status()["healthy"]
        assert all((data / name).read_bytes() == before[name] for name in before)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
        eventually(lambda: client.status()["healthy"])
    check_opens(data, state)


def test_an_upgrade_may_be_killed_at_any_step(old_store, tmp_path, monkeypatch):
    data, state = old_store
    copies = []

    def copying(step):
        def copy_and_step(*arguments):
            copies.append(shutil.copytree(data, tmp_path / f"killed-{len(copies)}"))
            return step(*arguments)

        return copy_and_step

    with monkeypatch.context() as patch:
        for owner, name in ((table, "write"), (store, "_absorb_wal"), (os, "replace")):
            patch.setattr(owner, name, copying(getattr(owner, name)))
        with livefitd.embedded(data):
            pass
    assert list(map(version_of, copies)) == [1, 1, 1, 2, 2]
    for copy in copies:
        check_opens(copy, state)


def test_shrinking_that_was_cut_short_goes_on_at_the_next_start(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, livefitd.embedded(tmp_path) as client:
        patch.setattr(store.Store, "shrink", lambda self: setattr(self, "shrinking", False))
        add_streams(client, 20)
        client.flush()
        client.drop("*")
    assert size_of(tmp_path) > 9e6
    with livefitd.embedded(tmp_path):
        eventually(lambda: size_of(tmp_path) < 3e6)

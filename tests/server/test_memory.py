"""The memory limit and `expire`, on a core whose clocks the test moves."""

import logging
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

import daemons
from cores import ask, code_of, columns_of
from exact import T
from livefitd.server.core import Core
from livefitd.storage import store
from livefitd.storage.reader import reading

SECOND, LIMIT = 10**9, 2_000_000
NOW = (T + 10**8) * SECOND


class Daemon:
    def __init__(self, limit=LIMIT):
        self.core, self.ticks, self.now = Core(limit, NOW), 0, NOW
        self.core.tick(0)

    def ask(self, op, **fields):
        return ask(self.core, {"op": op, **fields}, self.now)

    def add(self, stream, times, **fields):
        times = np.asarray(times, float)
        return self.ask("add", stream=stream, y=times.tobytes(), time=times.tobytes(), **fields)

    def fill(self):
        """Returns how many streams there was room for."""
        for at in range(1000):
            if not self.add(f"big/{at}", np.full(1000, T))["ok"]:
                return at
        raise AssertionError("the limit was never reached")

    def wait(self, seconds):
        for _ in range(seconds):
            self.ticks += SECOND
            self.core.tick(self.ticks)

    @property
    def status(self):
        return self.ask("status")["status"]

    @property
    def streams(self):
        return columns_of(self.ask("streams"))["stream"]


@pytest.fixture
def daemon():
    return Daemon()


def test_full_memory_is_logged_and_unhealthy_until_there_is_room(daemon, caplog):
    caplog.set_level(logging.INFO)
    daemon.fill()
    daemon.wait(3600)
    assert not daemon.status["healthy"] and "memory_limit" in daemon.status["problem"]
    assert 0.9 * LIMIT < daemon.status["memory_bytes"] < LIMIT
    daemon.ask("drop", pattern="big/*")
    assert daemon.status["healthy"] and daemon.status["warning"] is None
    assert [record.levelname for record in caplog.records] == ["WARNING", "ERROR", "INFO"]
    assert any(f"{share}% of memory_limit" in caplog.messages[0] for share in (80, 81))


def test_one_large_add_cannot_pass_the_limit(daemon):
    daemon.ask("configure", pattern="*", settings={"keep": 10**6})
    assert code_of(daemon.add("s", np.full(200_000, T))) == "memory"
    assert daemon.status["memory_bytes"] < LIMIT / 10 and not daemon.status["healthy"]
    daemon.wait(3600)
    assert daemon.status["healthy"]


def test_streams_that_need_no_more_memory_go_on(daemon):
    daemon.ask("configure", pattern="steady", settings={"keep": 100})
    daemon.add("steady", T + np.arange(2000))
    daemon.add("young", [T])
    daemon.fill()
    daemon.add("filler", np.full(500, T))
    for at in range(2, 20):
        names = ["steady", "new", "young"] * 1000
        reply = daemon.add(names, (T + 1000 * at + np.arange(1000)).repeat(3), partial=True)
        waiting = np.unpackbits(np.frombuffer(reply["no_room"]["rows"], np.uint8), count=3000)
        assert waiting.tolist() == [0, 1, 1] * 1000
    assert daemon.ask("fit", stream="steady")["fit"]["n"] == 20_000


def test_history_cannot_grow_past_the_limit(daemon):
    daemon.ask("configure", pattern="*", settings={"keep": 0})
    for name in ("steady", *map(str, range(20))):
        daemon.add(name, np.full(1000, T))
    for step in range(100):
        for name in map(str, range(20)):
            daemon.add(name, T - 86_400 * (100 * step + np.arange(100)))
    assert (
        0.9 * LIMIT < daemon.status["memory_bytes"] < 1.05 * LIMIT and not daemon.status["healthy"]
    )
    assert daemon.add("steady", np.full(1000, T))["added"] == 1000


@pytest.mark.parametrize(("keep", "rows"), [(1024, 100), (0, 7), (100, 900)])
def test_rows_that_will_each_become_a_bucket_count(daemon, keep, rows):
    daemon.ask("configure", pattern="*", settings={"keep": keep})
    names = list(map(str, range(150 if keep == 0 else 50))) * rows
    for step in range(40):
        hours = (step * rows + np.arange(rows)).repeat(len(names) // rows)
        daemon.add(names, T + 3600 * hours, partial=True)
        assert daemon.status["memory_bytes"] < 1.05 * LIMIT
    daemon.ask("fits", last="1d", end="latest")
    assert 0.9 * LIMIT < daemon.status["memory_bytes"] < 1.05 * LIMIT


def test_a_smaller_keep_is_refused_if_its_buckets_would_not_fit(daemon):
    for at in range(60):
        daemon.add(f"hourly/{at}", T + 3600 * np.arange(1000))
        daemon.add(f"burst/{at}", np.full(600, T))
    smaller = {"settings": {"keep": 10}, "force": True}
    assert code_of(daemon.ask("configure", pattern="hourly/*", **smaller)) == "limit"
    assert daemon.ask("configure", pattern="burst/*", **smaller)["changed"] == 60


def test_deleting_old_samples_makes_room(daemon):
    daemon.ask("configure", pattern="long", settings={"keep": "all"})
    daemon.add("long", T + np.arange(60_000))
    daemon.fill()
    assert daemon.ask("delete", stream="long", end=T + 50_000)["deleted"] == 50_000
    assert daemon.status["healthy"] and daemon.add("new", np.full(20_000, T))["ok"]


def test_a_whole_add_that_waits_is_unhealthy_even_if_a_part_would_fit(daemon):
    daemon.add("one", [T])
    assert code_of(daemon.add([*map(str, range(100))] * 2000, np.full(200_000, T))) == "memory"
    assert not daemon.status["healthy"]


def test_a_change_that_must_be_whole_keeps_its_number_for_a_later_try(daemon):
    producer = daemon.ask("hello")["producer"]
    daemon.fill()
    numbering = {"producer": producer, "seq": 1, "once": {"key": "job", "digest": b"d"}}
    assert code_of(daemon.add("s", np.full(1000, T), **numbering)) == "memory"
    daemon.ask("drop", pattern="big/1*")
    assert daemon.add("s", np.full(1000, T), **numbering)["added"] == 1000


def test_a_merge_that_does_not_fit_is_refused_for_good(daemon):
    edge = Daemon()
    edge.fill()
    assert code_of(daemon.ask("merge", data=edge.ask("export")["data"])) == "limit"
    assert daemon.status["healthy"] and daemon.streams == []


@pytest.mark.parametrize("settings", [{"keep": 5000}, {"degree": 2}, {"retain": "1d"}])
def test_new_settings_do_not_hold_every_stream_twice(daemon, settings):
    daemon.fill()
    tracemalloc.start()
    daemon.ask("drop", pattern="*")
    count = daemon.fill() - 1
    daemon.ask("drop", pattern="big/0")  # a higher degree needs a little room of its own
    before = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    assert daemon.ask("configure", pattern="*", settings=settings)["changed"] == count
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert before > LIMIT / 2 and peak < 1.15 * before


def test_a_silent_stream_expires(daemon):
    daemon.ask("configure", pattern="tmp/*", settings={"expire": "1h"})
    for name in ("kept", "tmp/silent", "tmp/live", "tmp/faulty"):
        daemon.add(name, [T])  # it is when they came that counts, not their times
    daemon.wait(3000)
    daemon.add("tmp/live", [T])
    daemon.add("tmp/faulty", [np.nan])
    daemon.wait(599)
    assert len(daemon.streams) == 4
    daemon.wait(200)
    assert daemon.streams == ["kept", "tmp/faulty", "tmp/live"]


def test_a_jump_of_the_clock_a_pause_or_a_full_disk_expires_nothing(daemon):
    daemon.ask("configure", pattern="*", settings={"expire": "1h"})
    daemon.add("s", [T])
    daemon.now += 10**8 * SECOND
    daemon.ticks += 10**6 * SECOND
    daemon.wait(600)
    daemon.core.disk_failure = "full"
    daemon.wait(9000)
    daemon.core.disk_failure = ""
    daemon.wait(600)
    assert daemon.streams == ["s"]


def test_expiry_makes_room_but_spares_a_stream_that_waits_for_it(daemon):
    daemon.ask("configure", pattern="*", settings={"expire": "1h"})
    daemon.add("waiting", [T])
    daemon.fill()
    daemon.wait(3000)
    assert code_of(daemon.add("waiting", np.full(5000, T))) == "memory"
    daemon.wait(1000)
    assert daemon.streams == ["waiting"] and daemon.status["healthy"]


def test_the_silence_of_a_stream_outlasts_a_restart(daemon, tmp_path):
    store.create(path := tmp_path / "livefit.db")
    with closing(store.Store(path)) as disk:
        daemon.ask("configure", pattern="*", settings={"expire": "1h"})
        for names in (["early", "logged", "saved"], ["logged"], ["saved"] * 99, ["late"]):
            daemon.add(names[0] if len(names) == 99 else names, [T] * len(names))
            disk.write(daemon.core.commit())
            daemon.wait(500)
    restarted = Daemon()
    with reading(path) as reader:
        restarted.core.restore(reader)
    for seconds, left in ((2000, 4), (300, 3), (500, 2), (500, 1), (500, 0)):
        restarted.wait(seconds)
        assert len(restarted.streams) == left


def test_a_daemon_that_gets_no_requests_still_drops_what_expires(tmp_path):
    with daemons.Daemon(tmp_path) as real, real.client() as client:
        client.configure("s", expire="0.2s")
        client.add("s", 1, 1)
        client.flush()
        daemons.eventually(lambda: "1 stream expired" in real.log)
        assert len(client.streams()) == 0

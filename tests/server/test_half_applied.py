"""An unexpected error inside a change must leave nothing behind."""

import resource
from pathlib import Path

import msgpack
import numpy as np
import pytest

import livefit
from daemons import Daemon
from exact import T
from livefitd.engine import face, upkeep
from livefitd.server.core import Core
from livefitd.server.roles import LOCAL

ROWS = 4_000_000


def cap_address_space(pid, spare_bytes):
    used = 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmSize:")[2].split()[0])
    resource.prlimit(pid, resource.RLIMIT_AS, (used + spare_bytes,) * 2)


@pytest.mark.slow
def test_an_add_that_runs_out_of_memory_is_counted_once_after_a_restart(tmp_path):
    with Daemon(tmp_path) as daemon, daemon.client() as client:
        client.configure("s", keep=10_000_000)
        client.add("s", np.arange(ROWS), np.arange(ROWS))
        client.flush()
        assert client.fit("s").n == ROWS
        cap_address_space(daemon.process.pid, 20 << 20)
        with daemon.client(timeout=1) as sensor:
            sensor.add("s", np.arange(100), np.arange(100), weight=2)  # needs a new column
            with pytest.raises(livefit.Timeout):
                sensor.flush()
            assert daemon.process.wait(30) == 1 and "MemoryError" in daemon.log
            daemon.start()
            sensor.connect(30)
        assert client.fit("s").n == ROWS + 100


def fail(*_):
    raise MemoryError


@pytest.mark.parametrize(
    ("module", "kernel", "request_"),
    [
        (face, "ingest", {"op": "add", "stream": "s", "y": [1, 2]}),
        (face, "ingest", {"op": "add", "stream": "s", "y": 1, "reply": False}),
        (upkeep, "remove_samples", {"op": "delete", "stream": "s", "start": 0}),
        (upkeep, "close_streams", {"op": "drop", "pattern": "s"}),
        (upkeep, "settle_streams", {"op": "fit", "stream": "s"}),
    ],
)
def test_whatever_fails_while_it_changes_memory_stops_the_core(module, kernel, request_):
    core = Core(2**30, now := T * 10**9)
    assert core.handle(msgpack.packb({"op": "add", "stream": "s", "y": 1}), LOCAL, now).reply["ok"]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(face.HalfApplied):
        patch.setattr(module, kernel, fail)
        core.handle(msgpack.packb(request_), LOCAL, now)
        core.finish(now)


def test_a_query_that_fails_without_changing_memory_does_not(client, monkeypatch):
    client.add("s", [0, 1], [0, 1])
    monkeypatch.setattr(upkeep, "read_rows", fail)
    with pytest.raises(livefit.Refused, match="its log has the details"):
        client.samples("s")
    assert client.fit("s").n == 2

"""Threads, processes, timeouts and a daemon that comes and goes."""

import itertools
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

import livefit
from daemons import Daemon, eventually, free_port
from livefit.delivery import outbox
from livefit.values import limits


@pytest.fixture
def away(tmp_path):
    """A daemon that has not started yet."""
    daemon = Daemon(tmp_path)
    yield daemon
    if daemon.process:
        daemon.kill()


def python(code, *args):
    return subprocess.run(
        [sys.executable, "-c", code, *args], capture_output=True, text=True, timeout=100
    )


def test_importing_loads_only_numpy_pyzmq_and_msgpack():
    code = "import sys, numpy, zmq, msgpack; before = set(sys.modules); "
    code += "import livefit; print(*set(sys.modules) - before)"
    added = {name.partition(".")[0] for name in python(code).stdout.split()}
    assert (
        added - sys.stdlib_module_names <= {"livefit", "numpy"}
        and "livefit" in added
        and "asyncio" not in added
    )


def test_threads_share_a_client(client):
    def work(worker):
        for at in range(3000):
            client.add("all", float(at), 1.0)
            if at % 100 == 0:
                client.add(f"own/{worker}", [at, at], [0, 1])
                assert client.fit(f"own/{worker}").n == at // 50 + 2

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert client.flush().added == 6 * 3060 and client.fit("all").n == 18_000


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_sends_its_own_samples_only_even_without_flushing(daemon):
    def child():
        for _ in range(10):
            client.add("s", 1.0, 1.0)

    with daemon.client() as client:
        client.add("s", 1.0, 1.0)
        client.flush()
        client.add("s", 1.0, 1.0)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(30)
        assert (process.exitcode, client.fit("s").n) == (0, 12)


def test_an_add_that_races_with_close_is_stored_or_raises(client):
    def add_until_closed():
        for accepted in range(1_000_000):
            try:
                closing.add(name, 1.0, 1.0)
            except livefit.Refused:
                return accepted

    for name in "abcde":
        with ThreadPoolExecutor() as pool:
            closing = livefit.Client(client.endpoint)
            adder = pool.submit(add_until_closed)
            eventually(lambda name=name: len(client.streams(name)))
            closing.close()
        assert client.fit(name).n == adder.result()


@pytest.mark.parametrize("weight", [None, 2.0])
def test_ctrl_c_at_any_call_loses_and_doubles_nothing(client, monkeypatch, weight):
    def interrupt(frame, event, argument):
        if event == "call" and "livefit" in frame.f_code.co_filename and not next(calls):
            raise KeyboardInterrupt

    monkeypatch.setattr(outbox, "BATCH_VALUES", 24)
    for trial in range(120):
        calls, returned = itertools.count(-trial), 0
        with suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            for returned in range(200):
                client.add(
                    f"s/{trial}", 0.0, float(returned), weight=(returned % 2 and weight) or None
                )
        sys.setprofile(None)
        client.add(f"s/{trial}", 0.0, -1.0)
        stored = client.samples(f"s/{trial}")["y"].tolist()
        assert stored in ([*range(returned), -1], [*range(returned + 1), -1])


def test_a_pickled_client_carries_its_settings_but_no_samples(client):
    client.add("s", 1, 1)
    with pickle.loads(pickle.dumps(client)) as twin:
        twin.add("s", 2, 2)
    assert client.fit("s").n == 2


def test_leaving_with_flushes_even_on_an_exception(client):
    with pytest.raises(KeyError), livefit.Client(client.endpoint) as other:
        other.add("s", 1, 1)
        raise KeyError
    assert client.fit("s").n == 1
    with pytest.raises(livefit.Refused, match="closed"):
        other.add("s", 1, 1)


@pytest.mark.parametrize(
    "call",
    [
        "c.add('s', 1.0, 1.0); del c",
        "atexit.register(c.add, 's', 1.0, 1.0); c.status()",
        "atexit.register(c.close); c.add('s', 1, 1); c.flush()",
    ],
)
def test_interpreter_exit_flushes(client, call):
    result = python(
        f"import atexit, sys, livefit; c = livefit.Client(sys.argv[1]); {call}",
        client.endpoint,
    )
    assert (result.stderr, client.fit("s").n) == ("", 1)


def test_exit_and_close_report_what_is_unconfirmed(away):
    code = "import sys, livefit; livefit.Client(sys.argv[1], timeout=0.1).add('s', [1, 2], [1, 2])"
    assert "2 samples are unconfirmed" in python(code, away.endpoint).stderr
    with (
        pytest.raises(livefit.Timeout, match=r"livefit serve.*3 samples are unconfirmed"),
        away.client(timeout=0.1) as client,
    ):
        client.add("s", y=[1, 2, 3])


@pytest.mark.slow
def test_it_buffers_then_blocks_then_raises_and_loses_nothing(away, monkeypatch):
    monkeypatch.setattr(limits, "CLIENT_BUFFER_BYTES", 1_000_000)
    x = np.arange(10_000.0)
    with away.client(timeout=0.3) as client:
        for _ in range(4):
            client.add("s", x, x)
        with pytest.raises(livefit.Timeout):
            client.add("s", x, x)  # still held, as after any timeout
        with pytest.raises(livefit.Refused, match="not taken"):
            client.add("s", 1.0, 1.0)
        away.start()
        client.connect(30)
        client._connection.timeout = 30
        assert client.flush().added == 50_000 == client.fit("s").n


@pytest.mark.slow
def test_it_carries_on_across_a_restart_and_a_replaced_store(away, tmp_path):
    away.start()
    with away.client(timeout=60) as client:
        for expected, data_dir in ((2, away.data_dir), (1, tmp_path / "new")):
            client.add("s", 1, 1)
            client.flush()
            away.kill()
            with pytest.raises(livefit.Timeout):
                client._connection.run(
                    client._connection.wait(lambda: False, 0.1)
                )  # time to notice
            client.add("s", 2, 2)
            away.data_dir = data_dir
            away.start()
            assert client.fit("s").n == expected


def test_a_late_reply_is_not_taken_for_the_next_answer():
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    with zmq.Context() as context, context.socket(zmq.ROUTER) as slow, ThreadPoolExecutor() as pool:
        slow.rcvtimeo = 30_000
        slow.bind(endpoint)
        with livefit.Client(endpoint, timeout=0.5) as client:
            client.connect(30)
            with pytest.raises(livefit.Timeout):
                client.settings("a")
            client._connection.timeout = 30
            second, asked = pool.submit(client.settings, "b"), ""
            while asked != "b":
                for peer, body in [slow.recv_multipart() for _ in range(1 if asked else 2)]:
                    request = msgpack.unpackb(body)
                    asked = next(iter(request["streams"]), "a probe")
                    slow.send_multipart(
                        [
                            peer,
                            msgpack.packb(
                                {"id": request["id"], "ok": True, "settings": [{"of": asked}]}
                            ),
                        ]
                    )
            assert second.result() == {"of": "b"}


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(livefit.Refused("no", "span")))
    assert (type(error), str(error), error.code) == (livefit.Refused, "no", "span")


def test_results_pickled_by_the_first_release_load():
    path = Path(__file__).with_name("results-0.1.0.pickle")
    fit, crossing, table, receipt = pickle.loads(path.read_bytes())
    assert (type(fit), fit.n, fit.slope, fit.coef) == (livefit.Fit, 3, 2.0, {"x": 2.0})
    assert (crossing, receipt) == (livefit.Crossing(4.0, 3.5, None), livefit.Receipt(3))
    assert (type(table), list(table)) == (livefit.Table, [{"y": 1.0}, {"y": 3.0}])
    before_any_import = python("import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))", path)
    assert (before_any_import.returncode, before_any_import.stderr) == (0, "")

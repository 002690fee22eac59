"""A signal handler that uses the client, and SIGTERM in a multiprocessing child."""

import itertools
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import livefit
from livefit.delivery import outbox

STRIDE = 23
"""Of the places, over a thousand, one in this many is tried. 1 takes a minute."""


class Interruption:
    """Runs a handler at the nth place in the client where Python could run one."""

    def __init__(self, place, handler):
        self._places, self._handler, self.happened = itertools.count(-place), handler, False

    def _profile(self, frame, event, argument):
        inside = "livefit/" in frame.f_code.co_filename
        if event in ("call", "c_return") and inside and not next(self._places):
            self.happened = True
            self._handler()

    def __enter__(self):
        sys.setprofile(self._profile)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)


@pytest.mark.parametrize("call", ["flush", "add", "query", "close"])
@pytest.mark.slow
def test_a_handler_may_use_the_client_at_any_place(client, monkeypatch, call):
    def add(y, **options):
        used.add(name, 0.0, y, **options)
        given.append(y)

    def handler():
        if call == "close":
            return used.close()
        if call == "query":
            assert used.streams(name)["n"].sum() >= len(given)
            return None
        add(-1.0, weight=2)
        if call == "flush":
            receipts.append(used.flush().added)
            assert sum(receipts) >= len(given) or flushing

    monkeypatch.setattr(outbox, "BATCH_VALUES", 10)
    first = ["flush", "add", "query", "close"].index(call)
    for place in itertools.count(first, STRIDE):
        name, given, receipts, flushing = f"s/{place}", [], [], False
        used = livefit.Client(client.endpoint)
        if place % 2:  # otherwise the handler may also interrupt connecting
            used.drop("nothing")
        with (
            suppress(livefit.Refused if call == "close" else ()),
            Interruption(place, handler) as at,
        ):
            add(0.0)
            add(1.0)
            add(2.0, weight=2)
            used.add(name, [0.0], [3.0])
            given.append(3.0)
            used.streams(name)
            add(4.0)
            flushing = True
            receipts.append(used.flush().added)
        if call != "close":
            assert sum(receipts) + used.flush().added == len(given), place
        used.close()
        stored = client.samples(name)["y"].tolist() if len(client.streams(name)) else []
        assert sorted(stored) == sorted(given), place
        if not at.happened:
            break
    assert place > 300


def test_a_real_timer_flushes_amid_adds(client):
    def handler(*_):
        client.add("handler", y=1.0)
        receipts.append(client.flush().added)
        if len(receipts) < 100:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)

    receipts, count = [], 0
    before = signal.signal(signal.SIGVTALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
        while len(receipts) < 100:
            client.add("s", 1.0, 1.0, weight=None if count % 100 else 2)
            if (count := count + 1) % 500 == 0:
                assert client.fit("s").n == count
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert sum(receipts) + client.flush().added == count + 100
    assert client.streams()["n"].tolist() == [100, count]


POOL = """
import asyncio, functools, multiprocessing, os, signal, sys, threading, time
from concurrent.futures import ProcessPoolExecutor
import livefit

endpoint, method = sys.argv[1:]
shared = livefit.Client(endpoint)

def with_global(at, name="global"):
    shared.add(name, float(at), 1.0)

def with_pickled(client, at):
    client.add("pickled", at, 1)

def with_its_own(at):
    livefit.Client(endpoint).add("own", at, 1)

def in_a_thread(at):
    thread = threading.Thread(target=with_global, args=(at, "thread"))
    thread.start()
    thread.join()

def leave(*_):
    os._exit(0)

def with_a_handler(at):
    with_global(at, "handler")
    assert signal.getsignal(signal.SIGTERM) is leave

if __name__ == "__main__":
    context = multiprocessing.get_context(method)
    with context.Pool(2) as pool:
        pool.map(with_its_own, range(200))
        pool.map(functools.partial(with_pickled, shared), range(200))
        pool.map(with_global, range(200))
    if method == "fork":
        with context.Pool(2) as pool:
            pool.map(in_a_thread, range(200))
        with context.Pool(2, signal.signal, (signal.SIGTERM, leave)) as pool:
            pool.map(with_a_handler, range(200))
        with ProcessPoolExecutor(2, context) as pool:
            list(pool.map(with_global, range(200), ["executor"] * 200))
    shared.add("parent", range(200), range(200))
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
"""


def run_script(folder, text, *args):
    (script := folder / "script.py").write_text(text)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", script, *args]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.slow
def test_a_pool_delivers_every_sample(client, tmp_path, method):
    run_script(tmp_path, POOL, client.endpoint, method)
    assert client.streams()["n"].tolist() == [200] * (7 if method == "fork" else 4)


DEAF = """
import multiprocessing, signal, sys, threading, time
import livefit

def work(added):
    livefit.Client(sys.argv[1]).add("s", 1, 1)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    added.set()
    time.sleep(1000)

context = multiprocessing.get_context("fork")
added = context.Event()
child = context.Process(target=work, args=(added,))
child.start()
added.wait()
child.terminate()
child.join()
"""


def test_a_child_whose_main_thread_runs_no_handler_still_flushes_and_ends(client, tmp_path):
    run_script(tmp_path, DEAF, client.endpoint)
    assert client.fit("s").n == 1

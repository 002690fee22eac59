"""One suite over both clients, so that neither can drift from the other."""

import asyncio
import inspect
import pickle
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import livefit
from daemons import Daemon, free_port
from livefit.calls import Cursor
from livefit.values.batch import make_batch

T = 1_700_000_000
XS, YS = [0, 1, 2, 3], [-1, 0.2, 0.9, 2.1]


class Awaited:
    """An `AsyncClient` behind `Client`'s face: each call runs to its end on one event loop."""

    def __init__(self, client, run):
        self.client, self._run = client, run

    def __getattr__(self, name):
        return lambda *args, **options: self._run(getattr(self.client, name)(*args, **options))

    def watch(self, *args, **options):
        async def take(fits):
            return await anext(fits)

        fits = self.client.watch(*args, **options)
        return iter(lambda: self._run(take(fits)), None)

    def __enter__(self):
        assert self._run(self.client.__aenter__()) is self.client
        return self

    def __exit__(self, *error):
        return self._run(self.client.__aexit__(*error))


@pytest.fixture(params=["Client", "AsyncClient"])
def connect(request):
    if request.param == "Client":
        yield livefit.Client
        return
    with asyncio.Runner() as runner:
        yield lambda *args, **options: Awaited(livefit.AsyncClient(*args, **options), runner.run)


@pytest.fixture
def client(connect, daemon):
    with connect(daemon.endpoint) as client:
        yield client


@pytest.fixture
def name(request):
    """For settings and keys, which outlive a test in the shared daemon."""
    return request.node.name


def test_both_clients_have_the_same_methods_with_the_same_parameters():
    def methods(kind):
        return {n: method for n, method in vars(kind).items() if not n.startswith("_")}

    blocking, awaited = methods(livefit.Client), methods(livefit.AsyncClient)
    assert blocking.keys() == awaited.keys() >= {"add", "add_frame", "fit", "watch"}
    for name, method in awaited.items():
        assert inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
        assert inspect.signature(method).parameters == inspect.signature(blocking[name]).parameters


def test_every_way_to_add_gives_the_same_line(client):
    for x, y in zip(XS, YS, strict=True):
        client.add("floats", float(x), float(y))
        client.add("integers", x, y)
        client.add("numpy", np.int64(x), np.float64(y))
        client.add("weighted", x, y, weight=2)
        client.add("named", {"raw": x}, y)
        client.add("trend", y=y, time=datetime.fromtimestamp(T + x, UTC))
    client.add("lists", XS, YS)
    client.add(["a", "b"] * 4, np.repeat(XS, 2), np.repeat(YS, 2))
    client.add_frame(pd.DataFrame({"x": XS, "y": YS, "id": 7}), "frame/{id}", x="x", y="y")
    assert client.flush() == livefit.Receipt(added=40)
    fits = client.fits()
    assert fits["n"].tolist() == [4] * 10
    assert fits["slope"] == pytest.approx([1.0] * 10, rel=1e-14)
    assert client.fit("lists").intercept == pytest.approx(-0.95, rel=1e-14)


def test_a_query_sees_what_was_added_without_a_flush(client):
    for count in range(1, 20):
        client.add("a", float(count), 2.0 * count)
        assert client.fit("a").n == count


def test_skips_are_counted_by_reason_once(client):
    client.add("a", [0, 1, 2, 3], [1, None, 5, 1e200])
    assert client.flush() == livefit.Receipt(2, 2, {"missing": 1, "too_large": 1})
    assert client.flush() == livefit.Receipt()


def test_a_wrong_call_raises_at_once_and_a_refusal_at_the_next_flush(client):
    with pytest.raises(livefit.BadRequest, match="has 2 values but y has 1"):
        client.add("a", [1, 2], [1])
    with pytest.raises(livefit.BadRequest, match="no column 'v'"):
        client.add_frame(pd.DataFrame({"x": XS}), "a", x="x", y="v")
    with pytest.raises(livefit.UnknownStream):
        client.fit("a")
    client.add("a", XS, YS)
    client.add("a", {"other": 1}, 1)
    with pytest.raises(livefit.Refused) as refusal:
        client.flush()
    assert refusal.value.code == "inputs"
    assert client.fit("a").n == 4


def test_once(client, name):
    for _ in range(2):
        client.add("a", XS, YS, once=name)
        client.add_frame(pd.DataFrame({"x": XS, "y": YS}), "b", x="x", y="y", once=f"{name} frame")
    assert client.flush() == livefit.Receipt(added=8, repeated=8)
    client.add("a", XS, XS, once=name)
    with pytest.raises(livefit.Refused, match="used for other data"):
        client.flush()


def test_settings_spans_and_listings(client, name):
    times = T + np.arange(100)
    assert client.configure(name, keep=10) == 0
    assert client.settings(name)["keep"] == 10
    client.add(name, y=3.0 * np.arange(100), time=times)
    assert client.samples(name)["y"].tolist() == list(range(270, 300, 3))
    assert client.history(name)["n"].sum() == 90
    assert client.fit(name, last=5).n == 5
    assert client.streams()["stream"].tolist() == [name]
    assert client.status()["streams"] == 1
    assert client.delete(name, start=T + 98) == 2
    assert client.fit(name).n == 98
    assert client.drop(name) == 1


def test_relate(client):
    times = T + np.arange(4)
    client.add("heat", y=XS, time=times)
    client.add("length", y=YS, time=times)
    assert client.relate("length", ["heat"], every="1s").coef["heat"] == pytest.approx(1.0)


def test_export_and_merge(client, name):
    client.add("a", XS, YS)
    before, data = client.fit("a"), client.export("a")
    client.drop("a")
    assert [client.merge(data, once=name) for _ in range(2)] == [1, 0]
    assert client.fit("a").coef == before.coef


def test_watch_gives_every_fit_and_then_those_that_changed(client):
    client.add(["a", "b"], [0, 0], [0, 0])
    fits = client.watch(every=0.001)
    assert [next(fits).stream, next(fits).stream] == ["a", "b"]
    client.add("b", 1, 5)
    changed = next(fits)
    assert (changed.stream, changed.slope) == ("b", 5)


def test_a_cursor_moves_with_its_batch(client, name):
    client.connect()
    client.submit(make_batch("a", XS, YS, None, T * 10**9), Cursor(name, None, b"4"))
    assert client.flush().added == 4
    assert client.cursor(name).value == b"4"


def test_leaving_flushes_even_on_an_exception_and_then_the_client_is_closed(connect, daemon):
    with pytest.raises(KeyError), connect(daemon.endpoint) as client:
        client.add("a", 1.0, 2.0)
        raise KeyError
    with pytest.raises(livefit.Refused, match="closed"):
        client.add("a", 1.0, 2.0)
    with connect(daemon.endpoint) as other:
        assert other.fit("a").n == 1


def test_a_pickled_client_is_a_new_client_of_the_same_kind(client, daemon):
    original = getattr(client, "client", client)
    copy = pickle.loads(pickle.dumps(original))
    assert (type(copy), copy.endpoint) == (type(original), daemon.endpoint)


@pytest.mark.slow
def test_samples_outlast_a_timeout_and_count_once(connect, tmp_path):
    late = Daemon(tmp_path, endpoint=f"tcp://127.0.0.1:{free_port()}")
    client = connect(late.endpoint, timeout=0.05)
    client.add("a", XS, YS)
    with pytest.raises(livefit.Timeout, match=r"no daemon answers.*4 samples are unconfirmed"):
        client.flush()
    getattr(client, "client", client)._connection.timeout = 30
    with late, client:
        assert client.flush().added == client.fit("a").n == 4

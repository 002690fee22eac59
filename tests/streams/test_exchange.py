import numpy as np
import pytest

import livefit
import livefitd
from exact import T


@pytest.fixture
def edge():
    with livefitd.embedded() as edge:
        yield edge


def feed(client, name, start, count=3000):
    times = T + start + 2 * np.arange(count)
    client.add(name, y=np.sin(times), time=times)


@pytest.mark.parametrize("settings", [{}, {"degree": 2, "half_life": "10m"}])
def test_merged_daemons_equal_one_direct_feed(client, edge, settings):
    for each in (client, edge):
        each.configure("*", **settings)
    for each, name, start in (
        (client, "s", 0),
        (edge, "s", 1),
        (client, "direct", 0),
        (client, "direct", 1),
    ):
        feed(each, name, start)
    assert client.merge(edge.export("s")) == 1
    for span in ({}, {"last": 1000}, {"last": "1h", "end": "latest"}):
        assert client.fit("s", **span).coef == client.fit("direct", **span).coef
    assert client.history("s")["n"].tolist() == client.history("direct")["n"].tolist()


def test_tuesdays_export_replaces_mondays_and_nothing_else(client, edge):
    feed(client, "s", 0, 10)
    feed(edge, "s", 100, 200)
    client.merge(edge.export())
    feed(client, "s", 1, 5000)
    feed(edge, "s", 86_400, 30)
    with pytest.raises(livefit.Refused, match="replace"):
        client.merge(edge.export())
    client.merge(edge.export(), replace=True)
    assert client.fit("s").n == 10 + 5000 + 230


def test_a_source_is_recognised_through_another_daemon(client, edge):
    feed(edge, "s", 0)
    client.merge(edge.export())
    for receiver in (edge, client):
        with pytest.raises(livefit.Refused) as refusal:
            receiver.merge(client.export())
        assert refusal.value.code == "already_merged"


def test_a_stale_copy_never_replaces_newer_samples(client, edge):
    feed(edge, "s", 0, 10)
    monday = edge.export()
    client.merge(monday)
    feed(edge, "s", 100, 90)
    feed(client, "s", 1, 1)
    edge.merge(client.export(), replace=True)  # which holds Monday's copy of the edge's own samples
    client.merge(edge.export(), replace=True)
    client.merge(monday, replace=True)
    assert edge.fit("s").n == client.fit("s").n == 101


def test_a_stream_that_was_dropped_and_fed_anew_is_a_new_source(client, edge):
    for day in range(2):
        feed(edge, "s", 86_400 * day, 10)
        client.merge(edge.export())
        edge.drop("s")
    assert client.fit("s").n == 20


@pytest.mark.parametrize("code", ["inputs", "degree", "half_life"])
def test_one_differing_stream_refuses_the_whole_merge(client, edge, code):
    client.configure(
        "z", **{"inputs": {}, "degree": {"degree": 2}, "half_life": {"half_life": "1h"}}[code]
    )
    client.add("z", {"t" if code == "inputs" else "x": 1}, 1)
    edge.add(["a", "z"], [1, 1], [1, 1])
    with pytest.raises(livefit.Refused) as refusal:
        client.merge(edge.export())
    assert refusal.value.code == code
    assert client.streams()["n"].tolist() == [1]


def test_a_new_stream_takes_its_degree_and_half_life_from_the_export(client, edge):
    edge.configure("s", degree=3, half_life="1h")
    feed(edge, "s", 0)
    client.merge(edge.export())
    assert client.fit("s").coef == edge.fit("s").coef


def test_once_makes_a_merge_safe_to_retry(client, edge):
    feed(edge, "s", 0, 10)
    data = edge.export()
    assert [client.merge(data, once="job") for _ in range(2)] == [1, 0]


def test_damaged_and_newer_exports_are_refused(client, edge):
    feed(edge, "s", 0)
    data = edge.export()
    for damaged, message in (
        (data[:-1], "checksum"),
        (b"x,y\n", "not a livefit"),
        (b"livefit\x02" + data[8:], "upgrade"),
    ):
        with pytest.raises(livefit.Refused, match=message):
            client.merge(damaged)

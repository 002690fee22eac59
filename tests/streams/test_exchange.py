import shutil
import time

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


@pytest.mark.parametrize("steps", [[0, -86_400], [86_400, 0]])
def test_the_exporters_clock_does_not_order_exports(client, edge, monkeypatch, steps):
    clock = time.time_ns
    for day, step in enumerate(steps):
        feed(edge, "s", 1000 * day, 10)
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda step=step: clock() + step * 10**9)
            data = edge.export()
        client.merge(data, replace=True)
    assert client.fit("s").n == 20


def test_a_delete_at_the_source_reaches_the_copy(client, edge):
    feed(edge, "s", 0, 10)
    client.merge(edge.export())
    edge.delete("s", start=T + 10)
    client.merge(edge.export(), replace=True)
    assert client.fit("s").n == 5


@pytest.mark.parametrize("later", [0, 20_000])
@pytest.mark.parametrize("merged", [False, True])
def test_restoring_deleted_samples_needs_force(client, edge, later, merged):
    feed(client, "s", 0, 100)
    if merged:
        feed(edge, "s", 1, 7)
        client.merge(edge.export())
    copy, before = client.export(), client.fit("s")
    assert client.merge(copy, replace=True) == 1
    client.delete("s", start=T + 196)
    feed(client, "s", 200, later)
    with pytest.raises(livefit.Refused, match="force") as refusal:
        client.merge(copy, replace=True)
    assert refusal.value.code == "needs_force"
    client.merge(copy, replace=True, force=True)
    assert (client.fit("s").n, client.fit("s").coef) == (before.n, before.coef)


@pytest.mark.parametrize("start", [101, 9000])
def test_a_source_that_was_restored_from_a_backup_is_not_passed_over(client, tmp_path, start):
    with livefitd.embedded(tmp_path / "live") as edge:
        feed(edge, "s", 0, 10)
    shutil.copytree(tmp_path / "live", tmp_path / "backup")
    with livefitd.embedded(tmp_path / "live") as edge:
        for at in range(20):
            feed(edge, "s", 100 + 20 * at, 10)
            edge.flush()
        client.merge(edge.export())
    with livefitd.embedded(tmp_path / "backup") as edge:
        feed(edge, "s", start, 3)
        with pytest.raises(livefit.Refused, match="force"):
            client.merge(edge.export(), replace=True)
        client.merge(edge.export(), replace=True, force=True)
    assert client.fit("s").n == 13


def test_an_export_of_what_a_restored_backup_lost_is_not_passed_over(tmp_path):
    with livefitd.embedded(tmp_path / "live") as client:
        feed(client, "s", 0, 10)
        client.flush()
        early = client.export()
        shutil.copytree(tmp_path / "live", tmp_path / "backup")
        feed(client, "s", 20, 10)
        lost = client.export()
    with livefitd.embedded(tmp_path / "backup") as client:
        for at in range(10):
            feed(client, "s", 40 + 8000 * at, 4000)
        assert client.merge(early, replace=True) == 1
        with pytest.raises(livefit.Refused, match="force"):
            client.merge(lost, replace=True)


def test_an_old_copy_of_a_folded_stream_is_known_to_hold_nothing_new(client, edge):
    edge.configure("s", keep=50)
    feed(edge, "s", 0)
    monday = edge.export()
    feed(edge, "s", 6000, 50_000)
    client.merge(edge.export())
    for receiver in (edge, client):
        receiver.merge(monday, replace=True)
        assert receiver.fit("s").n == 53_000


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


def test_what_a_stream_took_from_an_export_goes_with_it(edge, tmp_path):
    edge.configure("s", degree=3, half_life="1h")
    feed(edge, "s", 0, 10)
    with livefitd.embedded(tmp_path) as client:
        client.merge(edge.export())
        client.configure("s", keep=77)
    with livefitd.embedded(tmp_path) as client:
        assert client.settings("s")["half_life"] == "1h"
        client.drop("*")
    with livefitd.embedded(tmp_path) as client:
        assert client.settings("s") == client.settings("other") | {"keep": 77}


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
        (b"livefit\x03" + data[8:], "upgrade"),
    ):
        with pytest.raises(livefit.Refused, match=message):
            client.merge(damaged)

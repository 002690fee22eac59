import numpy as np
import pandas
import pytest

import livefit
from exact import T
from livefitd.queries import fit as fitting


@pytest.fixture
def batteries(client):
    rng, hours = np.random.default_rng(0), np.arange(50)
    for name, rate in {"slow": -0.1, "fast": -1, "charging": 0.5, "mid": -0.5}.items():
        client.add(
            f"battery/{name}", y=80 + rate * hours + rng.normal(0, 0.1, 50), time=T + 3600 * hours
        )
    client.add("battery/new", y=50, time=T)
    client.add("other", [0, 1], [0, 1])


def test_each_row_equals_the_single_fit(client, batteries):
    for options in ({}, {"last": 10, "level": 0.8}, {"robust": True}, {"last": "run"}):
        table = client.fits("battery/*", crossing=10, **options)
        assert len(table) == len(pandas.DataFrame(table.columns)) == 5
        for row in table:
            fit = client.fit(row["stream"], **options)
            for name in (
                "status",
                "n",
                "slope",
                "intercept",
                "r2",
                "sigma",
                "start",
                "end",
                "errors",
            ):
                assert row[name] == getattr(fit, name)
            assert (row["stderr"], row["pvalue"]) == (fit.stderr["time"], fit.pvalue["time"])
            assert [row["low"], row["high"]] == (fit.interval["time"] or [None, None])
            if row["state"] != "unknown":
                kept = {name: options[name] for name in options.keys() - {"robust"}}
                found = client.forecast(row["stream"], **kept).crossing(10)
                assert (row["crossing"], row["crossing_low"], row["crossing_high"]) == (
                    found.at,
                    found.low,
                    found.high,
                )


def test_who_runs_out_first(client, batteries):
    table = client.fits("battery/*", crossing=10, sort="crossing", end="latest")
    assert [name[8:] for name in table["stream"]] == ["fast", "mid", "slow", "new", "charging"]
    assert table["state"].tolist() == ["approaching"] * 3 + ["unknown", "receding"]
    assert len(client.fits("battery/*", crossing=10, sort="crossing", limit=4)) == 4
    assert client.fits("battery/*", sort="-slope")["stream"][[0, -1]].tolist() == [
        "battery/charging",
        "battery/new",
    ]
    assert client.fits(sort="-status", limit=1)["status"].tolist() == ["too_few"]
    with pytest.raises(livefit.BadRequest, match="cannot sort"):
        client.fits(sort="crossing")


def test_only_a_star_is_special(client):
    names = ["a/b/c", "a.c", "a?c", "a[b]c", "abc", "a\nc"]
    client.add(names, np.zeros(6), np.zeros(6))
    assert client.fits("a*c")["stream"].tolist() == sorted(names)
    for pattern, name in (("a?*", "a?c"), ("a[b]*", "a[b]c"), ("a.*", "a.c"), ("abc", "abc")):
        assert client.fits(pattern)["stream"].tolist() == [name]
    assert len(client.fits("*a" * 100 + "b")) == 0


def test_streams_of_several_shapes_share_a_table(client):
    client.add("one", [0, 1, 2], [0, 2, 4])
    client.add("two", {"a": [0, 1, 0, 1], "x": [0, 0, 1, 1]}, [0, 3, 5, 8])
    one, two = client.fits()
    assert (one["slope"], one["coef.a"], two["slope"], two["coef.a"], two["coef.x"]) == (
        2,
        None,
        None,
        3,
        5,
    )
    assert client.fits(inputs=["a"])["status"].tolist() == ["refused", "ok"]
    with pytest.raises(livefit.Refused, match="no input 'b'"):
        client.fits(inputs=["b"])


def test_ten_thousand_interleaved_streams(client, monkeypatch):
    monkeypatch.setattr(fitting, "_STREAMS_AT_ONCE", 3000)
    names, slopes = [f"s/{at:05}" for at in range(10_000)], np.arange(10_000.0)
    for x in range(3):
        client.add(names, np.full(10_000, x), slopes * x + 1)
    table = client.fits()
    assert table["stream"].tolist() == names and (table["slope"] == slopes).all()


def test_names_of_every_length_reach_their_own_streams_also_after_a_drop(client):
    names = [
        "é" * (length // 2) + "n" * (length % 2) + end for length in range(40) for end in "+)\0"
    ]
    for _ in range(2):
        for x in range(5):
            client.add(names, np.full(120, x), x * np.arange(120))
            client.flush()
        assert [client.fit(name).slope for name in names] == list(range(120))
        client.drop("*")
        names.reverse()


def test_changes_says_when_a_span_stops_being_answerable(client):
    client.configure("s", keep=1024)
    client.add("s", y=range(1000))
    mark = client.changes(last=2000).mark
    client.add("s", y=range(1000))
    assert [fit.status for fit in client.changes(last=2000, since=mark).fits] == ["refused"]


def test_changes_lists_only_what_changed(client, batteries):
    first = client.changes("battery/*")
    assert first.complete and len(first.fits) == 5
    assert client.changes("battery/*", since=first.mark).fits == []
    client.add("battery/mid", y=1)
    second = client.changes("battery/*", since=first.mark)
    assert [fit.stream for fit in second.fits] == ["battery/mid"] and not second.complete
    client.drop("battery/new")
    assert client.changes("battery/*", since=second.mark).complete

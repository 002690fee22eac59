import logging
import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas
import pytest

import livefit
from daemons import eventually
from exact import T
from livefit.values.times import to_time


def test_every_form_of_add(client):
    client.add("one", 1.0, 2.0)
    client.add("many", range(3), (1, 2.5, Decimal(3)), weight=2)
    client.add("named", {"b": 1, "a": 2}, 3)
    client.add("named", {"a": [4], "b": [3]}, [5])
    client.add("named", pandas.DataFrame({"b": [6], "a": [7]}), pandas.Series([8]))
    client.add("matrix", [[1, 2], [3, 4]], [5, 6])
    client.add("matrix", [7, 8], 9)
    client.add("trend", y=np.float32([1, 2]))
    client.add(np.array(["one", "many"]), np.ma.array([0, 1], mask=[0, 1]), [0, 0])
    client.add("nothing", [], [])
    assert client.flush() == livefit.Receipt(13, 1, {"missing": 1})
    assert {row["stream"]: (row["inputs"], row["n"]) for row in client.streams()} == {
        "many": (["x"], 3),
        "matrix": (["x1", "x2"], 3),
        "named": (["b", "a"], 3),
        "one": (["x"], 2),
        "trend": (["time"], 2),
    }
    assert client.samples("named")["a"].tolist() == [2, 4, 7]


@pytest.mark.parametrize("count", [3, 1000, 200_000])
def test_add_copies_what_it_is_given(client, count):
    x = np.arange(float(count))
    y, names = 2 * x, ["s"] * count
    client.add(names, x, y)
    y[:], names[0] = 0, "other"
    assert (client.fit("s").slope, client.fit("s").n) == (2, count)


def test_a_streams_samples_keep_their_order_across_kinds_of_call(client):
    client.configure("s", keep=10_000)
    expected = 0
    for count in [1, 1, 3, 1, 600, 1, 1, 2] * 3:
        y = np.arange(expected, expected := expected + count, dtype=float)
        client.add(
            "s",
            *((0.0, y[0]) if count == 1 else (0 * y, y)),
            time=T,
            weight=2 if expected % 7 == 0 else None,
        )
        client.add("trend", y=1.0)
    assert client.samples("s")["y"].tolist() == list(range(expected))


@pytest.mark.parametrize("seed", range(8))
def test_single_samples_in_any_mix_of_forms_arrive_exactly_and_in_order(client, seed):
    rng, moment = random.Random(seed), datetime(2023, 11, 14, 22, 13, 20, 7)
    times = [T, T + 0.1, -0.3, np.int64(T), np.float64(T + 0.7), np.float32(T), str(moment)]
    times += [moment, moment.replace(tzinfo=timezone(timedelta(hours=2))), datetime(1969, 1, 1)]
    times += [np.datetime64(moment, unit) for unit in ("D", "s", "us", "ns")]
    numbers = [float, int, np.float64, np.float32, np.int64, np.uint8, Decimal]
    names = {"trend": (), "plain": ("x",), "two": ("a", "b"), "other": ("c", "d"), "one": ("a",)}
    # A few forms at a time, since a buffer of one form is gathered in another way than a mix.
    times, streams = rng.sample(times, 1 + 4 * seed // 3), rng.sample([*names], 1 + seed % 5)
    given = {stream: [] for stream in streams}
    for at in range(600):
        stream, time, number = rng.choice(streams), rng.choice(times), rng.choice(numbers)
        values, weight = [rng.randrange(99) for _ in names[stream]], rng.choice([None, 1, 2.5])
        given[stream].append((to_time(time), at, weight or 1, *values))
        x = [dict(zip(names[stream], map(number, values), strict=True))] if values else []
        x, y = [x[0]["x"]] if stream == "plain" else x, rng.choice([float, int, np.int32])(at)
        if stream in ("plain", "trend") and rng.random() < 0.3:
            x, y, time = [np.array([each]) for each in x], np.array([y]), np.array([time])
        client.add(stream, *x, y=y, weight=weight, time=time)
    for stream, rows in given.items():
        kept = client.samples(stream)
        columns = (kept[name].tolist() for name in ("time_ns", "y", "weight", *names[stream]))
        assert list(zip(*columns, strict=True)) == sorted(rows)


@pytest.mark.parametrize(
    "time",
    [
        T + 0.5,
        "2023-11-14T22:13:20.5",
        "2023-11-14T23:13:20.500000000+01:00",
        datetime(2023, 11, 14, 22, 13, 20, 500_000),
        datetime(2023, 11, 14, 17, 13, 20, 500_000, timezone(timedelta(hours=-5))),
        np.datetime64("2023-11-14T22:13:20.500"),
        pandas.Timestamp("2023-11-14T23:13:20.5", tz="Europe/Paris"),
    ],
)
def test_every_form_of_time(client, time):
    for times in (time, [time], np.array([time]), pandas.Series([time])):
        client.add("s", y=[1], time=times)
    client.add("s", y=1, time=time)
    assert client.samples("s")["time_ns"].tolist() == [T * 10**9 + 500_000_000] * 5


def test_times_keep_their_nanoseconds_and_missing_ones_are_skipped(client):
    text = "2023-11-14T22:13:20.000000007"
    client.add(
        "s",
        y=[1] * 6,
        time=[
            text,
            np.datetime64(text),
            pandas.Timestamp(text),
            date(1850, 1, 1),
            None,
            pandas.NaT,
        ],
    )
    client.add("s", y=[1, 1], time=np.array([np.nan, np.inf]))
    assert client.flush().reasons == {"missing": 4}
    first = int(datetime(1850, 1, 1, tzinfo=UTC).timestamp()) * 10**9
    assert client.samples("s")["time_ns"].tolist() == [first] + [T * 10**9 + 7] * 3


@pytest.mark.parametrize(
    ("args", "options", "cause"),
    [
        (("s", 1, "1.5"), {}, "must be a number"),
        (("s", True, 1), {}, "must be a number"),
        (("s", [1, 2], ["1", 2]), {}, "must be a number"),
        (("s", np.array([True]), [1]), {}, "must hold numbers"),
        (("s", 2**53 + 1, 1), {}, "would round"),
        (("s", [np.nan, 2**53 + 1], [1, 1]), {}, "would round"),
        (("s", np.array([2**62 + 1]), [1]), {}, "would round"),
        (("s", pandas.Series([2**60 + 1, None], dtype="Int64"), [1, 1]), {}, "would round"),
        (("s", [1, 2], [1, 2, 3]), {}, "has 2 values but y has 3"),
        (("s", [[1, 2], [3]], [1, 2]), {}, "differ in length"),
        (("s", [1], [[1]]), {}, "one column"),
        (("s", 1), {}, "needs y"),
        (("s", {"intercept": 1}, 1), {}, "another term"),
        ((["a", "b"], [1], [1]), {}, "2 stream names"),
        ((["a", None], [1, 2], [1, 2]), {}, "must be text"),
        (("", 1, 1), {}, "not empty"),
        (("a*", 1, 1), {}, "for patterns"),
        (("\ud800", 1, 1), {}, "Unicode"),
        (("n" * 257, 1, 1), {}, "limit of 256"),
        (("s", 1, 1), {"time": T * 1000}, "looks like ms"),
        (("s", [1], [1]), {"time": np.array([T * 10**9])}, "looks like ms"),
        (("s", np.int64(2**53 + 1), 1), {}, "would round"),
        (("s", 1, np.int64(-(2**63) + 1)), {}, "would round"),
        (("s", {"x": 2**53 + 1}, 1), {}, "would round"),
        (("s", {"x": True}, 1), {}, "must be a number"),
        (("s", 1.0, 1.0), {"weight": True}, "must be a number"),
        (("s", 1.0, 1.0), {"time": True}, "must be a number"),
        (("s", 1.0, 1.0), {"time": T * 1e3}, "looks like ms"),
        (("s", 1.0, 1.0), {"time": -6e9}, "between the years"),
        (("s", 1.0, 1.0), {"time": datetime(2300, 1, 1)}, "between the years"),
        (("s", 1.0, 1.0), {"time": np.datetime64(10**12, "s")}, "between the years"),
        (("s", np.array([True]), np.ones(1)), {}, "must hold numbers"),
        (("s", np.ones(1), np.ones(1, "m8[ns]")), {}, "must hold numbers"),
        (("s", np.ones(2), np.ones(1)), {}, "has 2 values but y has 1"),
        (("s", np.ones(1), np.ones(1)), {"time": np.ones(2)}, "has 2 values but y has 1"),
        (("s", 1, 1), {"time": "yesterday"}, "ISO 8601"),
        (("s", 1, 1), {"time": np.datetime64("3000-01-01")}, "between the years"),
    ],
)
def test_a_wrong_call_raises_at_once_and_leaves_nothing(client, args, options, cause):
    client.add("s", 0.0, 0.0)
    with pytest.raises(livefit.Refused, match=cause):
        client.add(*args, **options)
    assert client.flush() == livefit.Receipt(added=1)


@pytest.mark.parametrize("next_call", ["flush", "status", "close"])
def test_a_refusal_raises_once_and_takes_no_other_samples(client, next_call):
    client.add("a", 1.0, 1.0)
    client.flush()
    with livefit.Client(client.endpoint) as other:
        other.add(["a", "b", "b"], y=[1, 2, 3])
        other.add("a", 2.0, 2.0)
        with pytest.raises(livefit.Refused, match="1 sample for 'a'") as refusal:
            getattr(other, next_call)()
    assert refusal.value.code == "inputs"
    assert client.streams()["n"].tolist() == [2, 2]


def test_the_first_sample_fixes_the_inputs(client):
    client.add("other", 1, 1)
    client.add("s", y=1)
    client.add("s", 1, 1)
    with pytest.raises(livefit.Refused, match="a trend"):
        client.flush()
    assert client.fit("s").trend


@pytest.mark.parametrize("x", [1.0, {"a": 1, "b": 2}])
def test_none_is_a_missing_input_also_for_a_client_that_is_new_to_the_stream(client, x):
    client.add("s", x, 1)
    client.add("s", None, 1)
    client.flush()
    with livefit.Client(client.endpoint) as other:
        other.add("s", None, 1)
        other.add("s", None, [1, 2])
    assert (client.fit("s").n, client.fit("s").skipped) == (1, 4)


def test_masked_times_are_missing_and_a_pandas_row_keeps_its_labels(client):
    client.add("t", y=[1, 2], time=np.ma.array([T, 0], mask=[0, 1]))
    for a, b in ((0, 0), (1, 0), (0, 1)):
        client.add("s", pandas.Series({"b": b, "a": a}), 2 * b)
    assert client.fit("s").predict(pandas.Series({"a": 1, "b": 3})) == 6
    assert client.fit("t").skipped == 1


def test_once_keys_that_feed_the_same_streams_take_little_memory(client):
    names, zeros = [f"s/{at}" for at in range(2000)], np.zeros(2000)
    client.add(names, zeros, zeros, once="first")
    before = client.status()["memory_bytes"]
    for job in range(5):
        client.add(names, zeros, zeros, once=f"job/{job}")
    assert 0 < client.status()["memory_bytes"] - before < 5000


def test_the_timer_sends_what_nobody_flushes(client):
    with livefit.Client(client.endpoint) as sensor:
        for count in (1, 2, 3):
            sensor.add("s", 1.0, 1.0)
            eventually(lambda count=count: client.streams()["n"].sum() == count)


def test_the_client_logs_the_first_skip_of_each_reason(client, caplog):
    for _ in range(2):
        client.add("s", [1, 1e200], [None, 1])
        client.flush()
    logged = [record for record in caplog.records if record.name == "livefit"]
    assert [record.levelno for record in logged] == [logging.WARNING] * 2


def test_once_counts_a_retried_job_once(client):
    x = np.arange(100_000.0)
    for receipt in (livefit.Receipt(added=len(x)), livefit.Receipt(repeated=len(x))):
        with livefit.Client(client.endpoint) as task:
            task.add("s", x, x, once="job")
            assert task.flush() == receipt
    client.add("s", x, x + 1, once="job")
    with pytest.raises(livefit.Refused, match="other data"):
        client.flush()
    client.drop("s")
    client.add("s", x, x + 1, once="job")
    assert client.fit("s").n == len(x)


def test_once_completes_a_partial_attempt(client):
    x = np.arange(200_000.0)
    dying = livefit.Client(client.endpoint)
    hold = dying._outbox.session.hold
    dying._outbox.session.hold = lambda changes: hold(dict(list(changes.items())[:2]))
    dying.add("s", x, x, once="job")
    dying.close()
    delivered = client.fit("s").n
    client.add("s", x, x, once="job")
    assert 0 < delivered == client.flush().repeated < len(x) == client.fit("s").n


@pytest.mark.filterwarnings("ignore")
def test_a_missing_weight_in_an_array_of_one_is_not_a_weight_of_one(client):
    client.add("s", 0.0, 0.0)
    client.add("s", np.ones(1), np.ones(1), weight=np.array([None]))
    receipt = client.flush()
    assert (receipt.added, receipt.skipped) == (1, 1)

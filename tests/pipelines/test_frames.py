"""`add_frame`, with the same data in each library's forms."""

import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import livefit

T = 1_700_000_000


def chunked(table):
    return pa.concat_tables([table.slice(0, 1), table.slice(1, 2), table.slice(3)])


FORMS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas-nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
    "arrow-chunked": chunked,
    "arrow-batch": lambda table: pa.RecordBatch.from_struct_array(
        table.to_struct_array().combine_chunks()
    ),
}


@pytest.fixture(params=FORMS)
def frame(request):
    return lambda **columns: FORMS[request.param](pa.table(columns))


@pytest.fixture
def client(daemon):
    with daemon.client() as client:
        yield client


def counts(client):
    return {row["stream"]: row["n"] for row in client.fits()}


def motes(rows, keys):
    rng = np.random.default_rng(1)
    ids, t = rng.integers(keys, size=rows), rng.normal(20, 3, rows)
    return {
        "id": ids,
        "t": t,
        "rh": rng.normal(50, 9, rows),
        "volts": ids + 0.5 * t + rng.normal(size=rows),
        "w": rng.uniform(1, 2, rows),
        "ts": (T * 10**9 + np.arange(rows) * 1_000_003).view("datetime64[ns]"),
    }


def test_a_frame_gives_each_stream_its_weighted_least_squares_fit(client, frame):
    data = motes(3000, 3)
    client.add_frame(frame(**data), "mote/{id}", x=["t", "rh"], y="volts", time="ts", weight="w")
    assert client.flush() == livefit.Receipt(added=3000)
    for key in range(3):
        own = {name: column[data["id"] == key] for name, column in data.items()}
        design, root = np.c_[np.ones(len(own["t"])), own["t"], own["rh"]], np.sqrt(own["w"])
        expected = np.linalg.lstsq(design * root[:, None], own["volts"] * root)[0]
        fit = client.fit(f"mote/{key}")
        assert list(fit.coef) == ["intercept", "t", "rh"]
        assert list(fit.coef.values()) == pytest.approx(expected, rel=1e-9)
        assert fit.end == pytest.approx(own["ts"][-1].astype(int) / 1e9, abs=1e-6, rel=0)


def test_a_null_anywhere_skips_its_row_and_is_counted(client, frame, caplog):
    rows = frame(
        id=[7, 7, 7, 7, 7, 7, None, 7],
        x=[0, 1, 2, None, 4, 5, 6, 7],
        y=[1.0, 3.0, None, 9.0, 9.0, 9.0, 9.0, 15.0],
        w=[1, 1, 1, 1, None, 1, 1, 1],
        ts=pa.array([T] * 5 + [None] + [T] * 2, pa.timestamp("s")),
    )
    client.add_frame(rows, "m/{id}", x="x", y="y", weight="w", time="ts")
    assert client.flush() == livefit.Receipt(3, 5, {"missing": 5})
    assert counts(client) == {"m/7": 3}
    assert client.fit("m/7").slope == 2
    assert "a column of its stream's name is null" in caplog.text


def test_columns_that_are_all_null(client, frame):
    rows = frame(key=pa.nulls(4, pa.string()), x=[1, 2, 3, 4], y=pa.nulls(4))
    client.add_frame(rows, "{key}", x="x", y="x")
    client.add_frame(rows, "a", x="x", y="y")
    client.add_frame(rows, "a", y="x", time="key", x="x")
    assert client.flush() == livefit.Receipt(0, 12, {"missing": 12})


def test_an_empty_frame_adds_nothing(client, frame):
    rows = frame(key=["a", "b", "c", "d"], day=TIMES["naive"], x=[1, 2, 3, 4])[:0]
    client.add_frame(rows, "{key}/{day}", x="x", y="x", time="x", once="empty")
    assert client.flush() == livefit.Receipt()
    assert counts(client) == {}


# Half-hours across the night when Berlin's clocks went back, so local times repeat.
AUTUMN = [1_698_537_600 + 1800 * step for step in range(4)]
TIMES = {
    "zoned": pa.array(AUTUMN, pa.timestamp("s", "Europe/Berlin")),
    "zoned-ns": pa.array([t * 10**9 for t in AUTUMN], pa.timestamp("ns", "Asia/Kolkata")),
    "naive": pa.array([t * 10**6 for t in AUTUMN], pa.timestamp("us")),
    "integers": AUTUMN,
    "floats": list(map(float, AUTUMN)),
    "text": [f"2023-10-29T02:{m}+0{zone}:00" for zone in (2, 1) for m in ("00", "30")],
    "categories": pa.array([datetime.fromtimestamp(t, UTC).isoformat() for t in AUTUMN]).cast(
        pa.dictionary(pa.int8(), pa.string())
    ),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_instants_whatever_their_type_and_zone(client, frame, kind):
    client.add_frame(frame(ts=TIMES[kind], level=[0, 18, 36, 54]), "tank", y="level", time="ts")
    fit = client.fit("tank")
    assert (fit.trend, fit.start, fit.end) == (True, AUTUMN[0], AUTUMN[-1])
    assert fit.slope == pytest.approx(0.01, rel=1e-14)


def test_dates_and_decimals(client, frame):
    days = [date(2024, 1, 1), date(2024, 1, 2), None, date(2024, 1, 4)]
    prices = [Decimal("1.25"), Decimal("2.25"), Decimal("3.25"), None]
    client.add_frame(frame(day=days, price=prices), "p", y="price", time="day")
    fit = client.fit("p")
    assert (fit.n, fit.skipped, fit.start) == (2, 2, 1_704_067_200)
    assert fit.slope == pytest.approx(1 / 86_400)


KEYS = {
    "text": ["b", "é", None, "b"],
    "large": pa.array(["b", "é", None, "b"], pa.large_string()),
    "categories": pa.DictionaryArray.from_arrays(
        pa.array([2, 1, None, 2], pa.int8()), ["unused*", "é", "b"]
    ),
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_name_streams_and_unused_categories_do_not(client, frame, kind):
    client.add_frame(frame(key=KEYS[kind], v=[1, 2, 3, 4]), "{key}", x="v", y="v")
    assert counts(client) == {"b": 2, "é": 1}


def test_floats_booleans_and_dates_as_keys(client, frame):
    rows = frame(f=[7.0, 0.5, np.nan, 7.0], b=[True, False, True, None], v=[1, 2, 3, 4])
    client.add_frame(rows, "{f}/{b}", x="v", y="v")
    client.add_frame(frame(d=TIMES["zoned"], v=[1, 2, 3, 4]), "{d:%d %H}", x="v", y="v")
    assert counts(client) == {"7/True": 1, "0.5/False": 1, "29 02": 4}


def test_each_librarys_own_kinds_of_key(client):
    keys, v = ["b", "a", None, "b"], [1, 2, 3, 4]
    parts = [pa.array(keys[:2]).dictionary_encode(), pa.array(keys[2:]).dictionary_encode()]
    for rows in (
        pl.DataFrame({"key": pl.Series(keys, dtype=pl.Enum(["z", "b", "a"])), "v": v}),
        pd.DataFrame({"key": pd.Series(keys, dtype=object), "v": v}),
        pa.table({"key": pa.chunked_array(parts), "v": v}),
        pa.table({"key": pa.array(keys, pa.string_view()), "v": v}),
        pa.table({"key": pa.array(keys, pa.binary()), "v": v}),
    ):
        client.add_frame(rows, "{key}", x="v", y="v")
    assert counts(client) == {"a": 5, "b": 10}


def test_several_keys_and_outputs(client, frame):
    rows = frame(
        **{"site.name": ["n", "s", "n", "n"]},
        id=[1, 1, 1, 20],
        t=[0, 1, 2, 3],
        a=[0, 0, 2, 0],
        b=[0, 0, 6, 0],
    )
    client.add_frame(rows, "{site.name}/{id:02d}/{y}", x={"x": "t"}, y=["a", "b"])
    assert counts(client) == {
        f"{key}/{y}": n for key, n in {"n/01": 2, "n/20": 1, "s/01": 1}.items() for y in "ab"
    }
    assert client.fit("n/01/a").coef == {"intercept": 0, "x": 1}
    assert client.fit("n/01/b").slope == 3


def test_a_pandas_index_serves_as_columns(client):
    times = pd.to_datetime(AUTUMN, unit="s", utc=True).tz_convert("Europe/Berlin")
    client.add_frame(pd.DataFrame({0: [0, 18, 36, 54]}, times), "plain", y=0, time="index")
    levels = pd.MultiIndex.from_arrays([list("abab"), times], names=["id", "ts"])
    client.add_frame(pd.DataFrame({"v": [0, 1, 2, 3]}, levels), "{id}", y="v", time="ts")
    assert counts(client) == {"a": 2, "b": 2, "plain": 4}
    assert client.fit("plain").start == client.fit("a").start == AUTUMN[0]


def test_the_frame_is_copied(client):
    values = np.arange(1000.0)
    client.add_frame(pd.DataFrame({"v": values}, copy=False), "a", x="v", y="v")
    values[:] = 0
    assert client.fit("a").slope == 1


def test_many_rows_and_keys_count_once_whichever_library_retries(client):
    data = motes(120_000, 10_000)
    table = pa.table({**data, "id": pa.array(data["id"].astype(str)).dictionary_encode()})
    mapping = {"stream": "m/{id}", "x": "t", "y": "volts", "time": "ts", "once": "many"}
    client.add_frame(table, **mapping)
    assert client.flush() == livefit.Receipt(added=120_000)
    for form in ("pandas", "polars"):
        client.add_frame(FORMS[form](table), **mapping)
        assert client.flush() == livefit.Receipt(repeated=120_000)
    assert counts(client) == {f"m/{k}": n for k, n in enumerate(np.bincount(data["id"])) if n}
    client.add_frame(table.slice(1), **mapping)
    with pytest.raises(livefit.Refused, match="used for other data"):
        client.flush()


def test_once_ignores_the_moment_of_the_call(client):
    for _ in range(2):
        client.add_frame(pa.table({"v": [1, 2]}), "a", x="v", y="v", once="untimed")
    assert client.flush() == livefit.Receipt(added=2, repeated=2)


BAD_COLUMNS = [
    ({"y": "text"}, "the column 'text' must be a number"),
    ({"y": "flag"}, "the column 'flag' must hold numbers"),
    ({"x": "ts"}, "the column 'ts' must hold numbers"),
    ({"y": "big"}, "the column 'big' holds an integer that float64 would round"),
    ({"time": "big"}, "the column 'big' must be Unix seconds.*looks like ms"),
    ({"time": "text"}, "the column 'text' must be Unix seconds or ISO 8601"),
    ({"y": "V"}, "no column 'V'; it has 'v', 'text'"),
    ({"stream": "m/{id}"}, "no column 'id'"),
    ({"stream": "m/{text}"}, r"cannot hold '\*'"),
    ({"stream": "m/{text:03d}"}, "{text:03d} cannot show"),
]


def test_a_bad_column_is_named_and_nothing_is_added(client, frame):
    rows = frame(
        v=[1, 2, 3, 4],
        text=["1", "2", "3", "*"],
        flag=[True] * 4,
        ts=TIMES["naive"],
        big=[2**53 + 1] * 4,
    )
    for wrong, message in BAD_COLUMNS:
        with pytest.raises(livefit.BadRequest, match=message):
            client.add_frame(rows, **{"stream": "a", "x": "v", "y": "v", **wrong})
    assert counts(client) == {}


def test_a_null_does_not_hide_a_rounded_integer(client):
    table = pa.table({"v": [2**53 + 1, None]})
    for rows in (table, pl.from_arrow(table), pd.DataFrame({"v": pd.array([2**53 + 1, None])})):
        with pytest.raises(livefit.BadRequest, match="float64 would round"):
            client.add_frame(rows, "a", x="v", y="v")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"frame": pl.LazyFrame({"v": [1]})}, "not a value of type LazyFrame"),
        ({"frame": pd.Series([1])}, "not a value of type Series"),
        ({"frame": pd.DataFrame([[1, 2]], columns=["v", "v"])}, "2 columns named 'v'"),
        ({"x": None}, "needs x, or time"),
        ({"x": []}, "x holds no inputs"),
        ({"x": np.ones(1)}, "x must name a column"),
        ({"y": []}, "y must name one column"),
        ({"y": ["v", "w"]}, "put {y} in the stream's name"),
        ({"stream": "m/{v"}, "is malformed"),
        ({"stream": ["a"]}, "stream must be a name"),
    ],
)
def test_a_wrong_call_raises_at_once(client, wrong, message):
    call = {"frame": pa.table({"v": [1], "w": [1]}), "stream": "a", "x": "v", "y": "v"}
    with pytest.raises(livefit.BadRequest, match=message):
        client.add_frame(**call | wrong)


WITHOUT_ARROW = """
import sys
import livefit
assert not {"pandas", "polars", "pyarrow", "asyncio"} & set(sys.modules)
class NoArrow:
    def find_spec(name, *_):
        if name == "pyarrow":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoArrow)
import pandas, polars
rows = {"id": ["a", "a", None], "v": [1, 2, None], "ts": ["2024-01-01", "2024-01-02", None]}
with livefit.Client(sys.argv[1]) as client:
    for frame in (pandas.DataFrame(rows).convert_dtypes(), polars.DataFrame(rows)):
        client.add_frame(frame, "{id}", y="v", time="ts")
"""


def test_livefit_imports_no_frame_library_and_needs_no_pyarrow(client):
    subprocess.run([sys.executable, "-c", WITHOUT_ARROW, client.endpoint], check=True, timeout=120)
    assert counts(client) == {"a": 4}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_text_is_refused_by_its_bad_cell(client, make):
    frame = make({"good": [1.0, 2, 3], "bad": ["1.5", None, "ERR"], "text": ["1", "2", "3"]})
    for x, y, words in [
        ("good", "bad", "'ERR'"),
        ("bad", "good", "'ERR'"),
        ("good", "text", "convert"),
    ]:
        with pytest.raises(livefit.BadRequest, match=words):
            client.add_frame(frame, "s", x=x, y=y)

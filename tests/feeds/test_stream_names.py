"""The same keys name the same streams, from every kind of file and frame."""

import json
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import polars.selectors as cs
import pytest
from feeding import XY, skips

import livefit

# The template, a column of keys, and each row's stream or None.
CASES = [
    ("m/{k}", [7, None, -3], ["m/7", None, "m/-3"]),
    ("m/{k}", [7.0, 0.5, float("nan"), -0.0], ["m/7", "m/0.5", None, "m/0"]),
    ("m/{k}", [1e-7, 1e16], ["m/1e-07", "m/10000000000000000"]),
    ("m/{k}", pl.Series([0.1, 7, None], dtype=pl.Float32), ["m/0.1", "m/7", None]),
    ("m/{k}", [2**53 + 1], ["m/9007199254740993"]),
    ("m/{k}", [Decimal("7.0"), Decimal("7.5")], ["m/7", "m/7.5"]),
    ("m/{k}", ["007", "7", "7.0", " a ", ""], ["m/007", "m/7", "m/7", "m/a", None]),
    ("m/{k}", ["1.10", "1.1", "12e3", "NA"], ["m/1.10", "m/1.1", "m/12e3", "m/NA"]),
    ("m/{k}", ["1.00000000000000001"], ["m/1.00000000000000001"]),
    ("m/{k}", [True, False], ["m/True", "m/False"]),
    ("m/{k}", [date(2024, 3, 1)], ["m/2024-03-01"]),
    ("m/{k:03d}", [7, None, 1234], ["m/007", None, "m/1234"]),
    ("m/{k:03d}", ["7", "0007", "8.0", "+9"], ["m/007", "m/007", "m/008", "m/009"]),
    ("m/{k:03}", ["7", "08"], ["m/007", "m/008"]),
    ("m/{k:.1f}", ["7", "2.50"], ["m/7.0", "m/2.5"]),
    ("m/{k:_>4}", ["007", "7", "a"], ["m/_007", "m/___7", "m/___a"]),
    ("m/{k:.2}/{k:.1s}", ["abc", "123"], ["m/ab/a", "m/12/1"]),
    ("m/{k:%Y-%m %H}", [datetime(2024, 3, 1, 5), None], ["m/2024-03 05", None]),
    ("{{{k}}}/{y}/{y:_>2}", [7], ["{7}/y/_y"]),
]


def objects(table):
    """With a float32 in its own digits, as JSON writers give it."""
    return table.with_columns(cs.by_dtype(pl.Float32).cast(pl.String).cast(pl.Float64)).to_dicts()


def send(feed, source, table, template):
    if source in ("pandas", "polars", "arrow"):
        frames = {
            "pandas": table.to_arrow().to_pandas(),
            "polars": table,
            "arrow": table.to_arrow(),
        }
        feed.client.add_frame(frames[source], template, x="x", y="y")
        return
    if source == "parquet":
        table.write_parquet(feed.path)
    else:
        writers = {
            "csv": table.write_csv,
            "csv of pandas": lambda: table.to_pandas().to_csv(index=False),
            "json lines": lambda: "".join(
                json.dumps(o, default=str) + "\n" for o in objects(table)
            ),
            "json": lambda: json.dumps(objects(table), default=str),
        }
        feed.write(writers[source]())
    feed(None, *XY, "--stream", template)


@pytest.mark.parametrize(
    "source", ["pandas", "polars", "arrow", "parquet", "csv", "csv of pandas", "json lines", "json"]
)
@pytest.mark.parametrize(("template", "keys", "names"), CASES)
def test_every_source_gives_the_same_names(feed, source, template, keys, names):
    rows = range(len(names))
    send(feed, source, pl.DataFrame({"x": rows, "k": keys, "y": rows}), template)
    streams = feed.client.streams()["stream"]
    found = {int(x): stream for stream in streams for x in feed.column("x", stream)}
    assert [found.get(row) for row in rows] == names


@pytest.mark.parametrize(
    "template",
    ["{k", "k}", "{}", "{k!r}", "{k:{x}}", "{k:q}", "{k:999999999d}", "{k:.999f}", "*/{k}"],
)
def test_a_bad_template_is_refused_before_any_row(feed, template):
    with pytest.raises(livefit.BadRequest, match="stream's name"):
        feed.client.add_frame(None, template, x="x", y="y")
    assert "stream's name" in feed.refusal("", *XY, "--stream", template, code=2)


@pytest.mark.parametrize("field", ["k.real", "k.__class__", "k[0]"])
def test_a_field_is_only_ever_a_column(feed, field):
    table = pl.DataFrame({"x": [1], "y": [1], "k": ["abc"]})
    with pytest.raises(livefit.BadRequest, match="no column"):
        send(feed, "polars", table, f"{{{field}}}")
    assert "no header has" in feed.refusal(table.write_csv(), *XY, "--stream", f"{{{field}}}")


def test_a_feed_skips_a_key_that_does_not_suit_its_format(feed):
    summary = feed("k,x,y\n7,1,1\nabc,2,2\n7.5,3,3\n", *XY, "--stream", "{k:03d}")
    assert skips(summary) == {"bad_name": [3, 4]}


def test_outputs_with_a_format_resume_apart(feed):
    args = ["--stream", "{y:_>2}", "--x", "x", "--y", "a", "--y", "b"]
    feed("x,a,b\n1,2,3\n", *args)
    feed("x,a,b\n1,2,3\n2,4,6\n", *args)
    assert (feed.column("y", "_a"), feed.column("y", "_b")) == ([2, 4], [3, 6])

"""docs/formats.md is enough to find, in a store and an export, all that was added to them."""

import hashlib
import shutil
import struct
from fractions import Fraction

import pytest
from test_formats import fill

import format_reader as page
import livefitd
from exact import T
from format_reader import Row

SECOND = 10**9
HOUR = 3600 * SECOND

# What `fill` in test_formats.py added.
TIMES = range(T, T + 60 * 200, 60)
OWN = [Row(time * SECOND, (), time % 13 / 4, 1) for time in TIMES]
FROM_EDGE = [Row((time + 1) * SECOND, (), time % 7, 1) for time in TIMES]
WIDE = [Row(time * SECOND, (time % 11, time % 17), time % 19, 2) for time in TIMES]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Of the files as a kill would leave them, with a log and recent commits."""
    running, copied = tmp_path_factory.mktemp("running"), tmp_path_factory.mktemp("copied")
    with livefitd.embedded(running) as client:
        fill(client)
        shutil.copytree(running, copied, dirs_exist_ok=True)
    return page.read_records(copied / "livefit.db")


def check_sums(sums, rows, tolerance):
    assert (sums.count, sums.first, sums.last) == (len(rows), rows[0].time, rows[-1].time)
    *origins, y_origin = map(Fraction, sums.origins)
    powers, terms = range(1, sums.shape % 256 + 1), []
    for row in rows:
        inputs = zip(row.x or [Fraction(row.time, 2**30)], origins, strict=True)
        of_inputs = [(Fraction(x) - origin) ** k for x, origin in inputs for k in powers]
        terms.append([1, *of_inputs, Fraction(row.y) - y_origin])
    for (i, j), stored in sums.products.items():
        each = [Fraction(row.weight) * t[i] * t[j] for row, t in zip(rows, terms, strict=True)]
        assert abs(stored - sum(each)) <= tolerance * sum(map(abs, each))


def check_state(state, rows):
    """It holds exactly these rows, of which the newest 20 are kept."""
    folded, done = rows[:-20], 0
    assert state.rows == rows[-20:]
    assert state.horizon == (folded[-1].time if folded else page.NO_TIME)
    assert state.newest == (rows[-1].time if rows else page.NO_TIME)
    for bucket in state.buckets:
        assert bucket.shape == state.shape
        check_sums(bucket, folded[done : done + bucket.count], 1e-28)
        done += bucket.count
    assert done == len(folded)
    if fading := state.fading:
        assert fading.period == state.buckets[-1].last // state.half_life
        factors = [2 ** (Fraction(r.time, state.half_life) - fading.period - 0.5) for r in folded]
        assert float(fading.mass) == pytest.approx(sum(factors), rel=1e-13)
        assert float(fading.squared_mass) == pytest.approx(sum(f * f for f in factors), rel=1e-13)
        faded = [
            row._replace(weight=row.weight * f) for row, f in zip(folded, factors, strict=True)
        ]
        check_sums(fading.sums, faded, 1e-13)


def test_the_export(client):
    fill(client)
    parts = page.read_export(client.export())
    expected = [
        ("faded", [], (256 + 2, 1, HOUR, [1, 0, 0, 0, 0]), OWN),
        ("merged", [], (256 + 1, 1, 0, [0] * 5), OWN),
        ("merged", [], (256 + 1, 1, 0, [0] * 5), FROM_EDGE),
        ("wide", ["a", "b"], (512 + 1, 0, 0, [0] * 5), WIDE),
    ]
    for (name, inputs, source, revision, state), (*same, rows) in zip(parts, expected, strict=True):
        assert [name, inputs, (state.shape, state.timed, state.half_life, state.skipped)] == same
        assert source % 2 == 1 and 0 < revision >> 16 < 100
        check_state(state, rows)
    assert len({source for _, _, source, _, _ in parts}) == 4


def test_the_variables_of_a_stream_with_terms(client):
    client.configure("s", terms=["time", "x*x", "x", "-x"], target="1/y")
    client.add("s", 3, 4, time=T)
    [(*_, state)] = page.read_export(client.export())
    assert (state.shape, state.timed) == (5 * 256 + 1, 1)
    assert state.rows == [Row(T * SECOND, (3, 4, 9, -3), 0.25, 1)]


def test_the_states_and_the_log_hold_each_sample_once(records):
    streams, lacking, found = page.read_streams(records), page.replay(records), {}
    for slot, stream in streams.items():
        is_own = stream.source == streams[stream.whole].source
        assert is_own == (stream.revision == 0)
        found[stream.name, "whole" if slot == stream.whole else "own" if is_own else "other"] = slot
    expected = {
        ("faded", "whole"): OWN,
        ("merged", "whole"): OWN + FROM_EDGE,
        ("merged", "own"): OWN,
        ("merged", "other"): FROM_EDGE,
        ("wide", "whole"): WIDE,
    }
    assert found.keys() == expected.keys()
    assert lacking[found["faded", "whole"]].pop().y == -1  # missing, under the stored settings
    for key, rows in expected.items():
        logged = lacking[found[key]]
        saved = [row for row in rows if row not in logged]
        assert sorted(saved + logged) == sorted(rows)
        check_state(page.read_state(streams[found[key]].state), saved)


def test_the_settings(records):
    assert records[page.PATTERN] == {
        "*": {"keep": [1, 20]},
        "faded": {
            "half_life": [2, HOUR],
            "degree": [2, 2],
            "missing": [2, [["", [-1]]]],
            "valid": [2, [["y", [-5, 5]]]],
        },
    }
    assert records[page.META]["patterns"] == [{}, 2]


def test_the_producer(records):
    ((producer, (owner, seq, used, replies)),) = records[page.PRODUCER].items()
    assert (len(producer), owner, used) == (16, "", records[page.META]["progress"][0])
    assert seq > 1 and [reply["skipped"] for reply in replies] == [1]


def test_the_once_key(records):
    value, used, fed = records[page.CURSOR]["once:job"]
    assert struct.unpack_from("<I", value) == (1,) and used > T * SECOND
    members = records[page.FED][fed]
    assert fed == hashlib.sha256(members).digest()[:16]
    ((slot, source),) = struct.iter_unpack("<iq", members)
    stream = page.read_streams(records)[slot]
    assert (stream.name, stream.source) == ("faded", source)

"""The quick reader of ISO 8601 columns must agree with the plain one, errors included."""

from datetime import UTC, datetime

import numpy as np
import pytest

from livefit import BadRequest
from livefit.frames import iso
from livefit.frames.iso import iso_times
from livefit.values.times import to_times

GOOD = "2024-02-29T12:00:00Z"


def test_the_usual_layouts_are_read_exactly_and_without_the_plain_reader(monkeypatch):
    rng = np.random.default_rng(3)
    moments = rng.integers(-5 * 10**18, 8 * 10**18, 5000).view("datetime64[ns]").astype(str)
    zones = ["", "Z", "+02:00", "-03:30", "+0545", "-11"]
    texts = [
        moment[: rng.choice([16, 19, 21, 23, 26, 29])].replace("T", rng.choice(["T", " "])) + zone
        for moment, zone in zip(moments.tolist(), rng.choice(zones, 5000).tolist(), strict=True)
    ]
    expected = to_times(texts)
    monkeypatch.setattr(iso, "_ROWS_AT_ONCE", 2000)
    monkeypatch.setattr(iso, "to_times", lambda rest, _: [0] * len(rest))
    np.testing.assert_array_equal(iso_times(texts, "time"), expected)


@pytest.mark.parametrize(
    "other",
    [
        "2024-03-01",
        "20240301T120000",
        "2024-03-01T12:00:00,5",
        "2024-03-01T12:00:00.1234567891234567891234+01:00",
        "1800-01-01T00:00Z",
        datetime(2024, 3, 1, 1, 2, 3, 4, UTC),
        1_700_000_000.25,
    ],
)
def test_other_forms_mix_with_them(other):
    texts = [GOOD, other, "2024-03-01 00:00"]
    np.testing.assert_array_equal(iso_times(texts, "time"), to_times(texts))


@pytest.mark.parametrize(
    "bad",
    [
        "now",
        "2024",
        "",
        "é",
        "01/02/2024",
        "2023-02-29T12:00:00Z",
        "2024-02-29T12:00:00+25:00",
        "2024-02-29T12:00:00Z" + " " * 30 + "!",
        "2600-01-01T00:00:00Z",
        "1800-01-01T00:00+01:00",
    ],
)
def test_what_is_not_a_time_is_refused(bad):
    with pytest.raises(BadRequest, match=r"^the column must"):
        iso_times([GOOD, bad], "the column")

import numpy as np
import pytest

import livefit
from exact import T


@pytest.fixture
def filled(client):
    client.configure("*", degree=2, half_life="1h", keep=100)
    for name, count in (("a", 10), ("b", 20_000)):
        times = T + 10 * np.arange(count)
        client.add(name, y=np.sin(times), time=times)


def test_the_latest_matching_configure_wins_for_each_setting(client):
    client.configure("a/*", keep=10, degree=2)
    client.configure("a/b", keep=20)
    client.configure("*", degree=3)
    assert (client.settings("a/b")["keep"], client.settings("a/b")["degree"]) == (20, 3)
    client.configure("a/*", keep=30)
    assert (client.settings("a/b")["keep"], client.settings("a/b")["degree"]) == (30, 3)
    client.configure("a/*", keep=None)
    assert (client.settings("a/b")["keep"], client.settings("a/c")["keep"]) == (20, 10_000)


@pytest.mark.parametrize("change", [{"degree": 3}, {"half_life": "2h"}])
def test_what_history_cannot_honour_is_refused_whole(client, filled, change):
    with pytest.raises(livefit.Refused, match="'b'"):
        client.configure("*", force=True, **change)
    assert client.settings("a") == client.settings("b") and client.fit("a").degree == 2
    assert client.configure("a", **change) == 1


@pytest.mark.parametrize(
    "change", [{"keep": 50}, {"degree": 1}, {"half_life": None}, {"resolution": "6h"}]
)
def test_discarding_detail_needs_force(client, filled, change):
    client.add("b", y=0, time=T + 20 * 86_400 * ("resolution" in change))
    before = client.fit("b", start=0, degree=1)
    with pytest.raises(livefit.Refused) as refusal:
        client.configure("*", **change)
    assert refusal.value.code == "needs_force"
    assert client.configure("*", force=True, **change) == 2
    assert client.fit("b", start=0, degree=1).coef == before.coef


def test_a_lower_degree_keeps_every_input_right(client):
    x, y = np.random.default_rng(0).normal(size=(500, 3)), np.arange(500)
    client.configure("s", degree=3, keep=5)
    client.add("s", x, y)
    before = client.fit("s", degree=2)
    client.configure("s", degree=2, force=True)
    assert client.fit("s").coef == before.coef


def test_kept_rows_can_take_a_higher_degree(client):
    client.add("s", [0, 1, 2, 3], [0, 1, 4, 9])
    client.configure("s", degree=2, keep=10**6)
    assert client.fit("s").coef == {"intercept": 0, "x": 0, "x^2": 1}


def test_a_missing_value_matches_its_float32_form_and_applies_to_an_existing_stream(client):
    client.add("s", 0, 0)
    client.configure("s", missing=[-999.9])
    client.add("s", [1, 2, 3], np.float32([2, -999.9, 6]))
    assert (client.fit("s").slope, client.fit("s").skipped) == (2, 1)


def test_missing_and_valid_by_column(client):
    client.configure("s", missing={"a": [-200]}, valid={"y": [0, None], "b": [0, 1]})
    client.add(
        "s",
        {"a": [-200, 1, 1, 1, 1e101, 1], "b": [0, 2, 0, 1, 0, 0]},
        [0, 0, -1, 0, 0, 0],
        weight=[1, 1, 1, 1, 1, 0],
    )
    receipt = client.flush()
    assert (receipt.added, receipt.skipped) == (1, 5)
    assert receipt.reasons == {"missing": 1, "invalid": 2, "too_large": 1, "weight": 1}
    assert client.streams()["skipped_invalid"].tolist() == [2]


@pytest.mark.parametrize(
    "settings",
    [
        {"kep": 1},
        {"keep": -1},
        {"keep": 10**7 + 1},
        {"keep": True},
        {"degree": 11},
        {"half_life": "0s"},
        {"resolution": "2d"},
        {"valid": {"y": [2, 1]}},
        {"valid": [0, 1]},
        {"missing": ["NA"]},
        {"missing": {0: [85]}},
        {"missing": [[[[[[[[[1]]]]]]]]]},
    ],
)
def test_wrong_settings_are_refused_by_name(client, settings):
    with pytest.raises(livefit.Refused, match=next(iter(settings))):
        client.configure("s", **settings)

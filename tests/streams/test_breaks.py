import numpy as np
import pandas as pd
import pytest

from change_trials import false_breaks, marked_scores, minutes, noise, positions


def found_in(client, y, x=None, **options):
    client.drop("s")
    client.add("s", **({} if x is None else {"x": x}), y=y, time=minutes(len(y)))
    return positions(client.breaks("s", **options))


def test_it_finds_what_people_marked(client, reference_data):
    f1, cover = np.mean([each[:2] for each in marked_scores(client, reference_data).values()], 0)
    assert f1 >= 0.75 and cover >= 0.70


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize(("n", "keep"), [(1000, 10_000), (10_000, 10_000), (60_000, 100)])
def test_a_small_change_of_a_strong_relation(client, n, keep, correlation):
    rng, at = np.random.default_rng(1), int(0.37 * n)
    x = rng.uniform(0, 100, n)
    client.configure("s", keep=keep)
    y = 2 * x * np.where(np.arange(n) < at, 1, 1.05) + noise(rng, n, correlation)
    [found] = found_in(client, y, x)
    assert abs(found - at) <= (3 if n <= keep else 60)
    assert client.breaks("s")["slope"] == pytest.approx([2, 2.1], abs=0.01)


@pytest.mark.parametrize("kind", ["trend", "slow relation"])
@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("n", [100, 700, 12_000])
@pytest.mark.slow
def test_steady_series_have_none(client, n, correlation, kind):
    assert false_breaks(client, n, correlation, kind, count=100) <= 0.05


@pytest.mark.parametrize("n", [60, 3000, 9999])
def test_exact_lines_break_only_where_they_change(client, n):
    at = np.arange(n)
    for steady in (np.full(n, 0.1), 1e9 + 0.1 * at, at / 3):
        assert found_in(client, steady) == []
    assert found_in(client, 0.1 * at + 7 * (at >= 23) - (at >= n - 11)) == [23, n - 11]


@pytest.mark.parametrize("n", [200, 9000])
@pytest.mark.parametrize("spiked", ["x", "y"])
def test_glitches_are_no_breaks_and_hide_none(client, n, spiked):
    rng = np.random.default_rng(2)
    values = {"x": rng.normal(size=n)}
    values["y"] = values["x"] + 0.1 * noise(rng, n)
    values[spiked][[n // 7, n // 3, n - 1]] = 1e12, -1e4, 65_535
    assert found_in(client, **values) == []
    values["y"][n // 2 :] += 1
    assert found_in(client, **values) == [n // 2]


def test_many_refills_and_a_new_fault(client):
    rng, at = np.random.default_rng(3), np.arange(9000)
    y = 100 - at % 431 / 5 + 0.3 * noise(rng, 9000) - 9 * (at >= 8990)
    assert found_in(client, y) == [*range(431, 9000, 431), 8990]


def test_a_louder_stretch_is_no_break(client):
    rng, loudness = np.random.default_rng(4), np.where(np.arange(2000) < 1600, 1, 5)
    assert sum(bool(found_in(client, noise(rng, 2000) * loudness)) for _ in range(40)) <= 3


@pytest.mark.parametrize("n", [1, 2, 5, 9])
def test_few_samples_are_one_stretch(client, n):
    assert found_in(client, np.arange(n) % 2) == [] and client.breaks("s")["n"].tolist() == [n]
    assert len(client.breaks("s", end=1e9)) == 0


def test_options_choose_the_model(client):
    rng = np.random.default_rng(5)
    x = np.linspace(1, 9, 2000)
    y = x**2 + 0.1 * noise(rng, 2000) + 2 * (x > 5)
    assert (
        found_in(client, y, x, degree=2) == found_in(client, y, x, degree=2, robust=True) == [1000]
    )
    assert found_in(client, y - 2 * (x > 5), x, terms=["x**2"], intercept=False) == []


def test_a_fit_with_no_intercept_breaks_too(client):
    rng = np.random.default_rng(6)
    x = rng.uniform(20, 50, 3000)
    y = x * np.where(np.arange(3000) < 2000, 2, 1) + noise(rng, 3000)
    assert found_in(client, y, x, intercept=False) == [2000]


@pytest.mark.slow
def test_a_change_inside_a_bucket_is_one_break(client):
    rng, n = np.random.default_rng(7), 60_000
    for at in rng.integers(5000, 45_000, 12):
        x = rng.uniform(20, 50, n)
        [found] = found_in(client, x * np.where(np.arange(n) < at, 2, 1.9) + noise(rng, n), x)
        assert abs(found - at) <= 60


def test_a_machine_that_rarely_runs(client):
    rng, at = np.random.default_rng(8), np.arange(3000)
    x = np.where(at < 2800, 0.01 * noise(rng, 3000), rng.uniform(20, 50, 3000))
    assert found_in(client, x * np.where(at < 2900, 2, 1) + noise(rng, 3000), x) == [2900]


def test_a_loss_at_the_power_plant(client, reference_data):
    plant = pd.read_csv(reference_data / "sensors/ccpp_Folds5x2_pp.csv")
    x, y = plant.iloc[:, :4], plant.iloc[:, 4].to_numpy()
    assert found_in(client, y, x) == []
    [found] = found_in(client, y - 15 * (np.arange(len(y)) >= 7000), x)
    assert abs(found - 7000) <= 2

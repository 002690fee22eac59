import numpy as np
import pytest

import livefit
from exact import T, digits, exact_fit


@pytest.mark.parametrize("spike", [1e12, 3.4e38])
@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("batches", [1, 330])
def test_a_first_sample_that_is_a_spike_fades_away(client, spike, column, batches):
    client.configure("s", half_life="2s", keep=16)
    data = np.random.default_rng(0).normal(size=(2, 641))
    data[column, 0] = spike
    for rows in np.array_split(np.arange(641), batches):
        client.add("s", *data[:, rows], time=T + rows)
        fit = client.fit("s")
    truth = exact_fit([data[0]], data[1], 2.0 ** (-np.arange(641)[::-1] / 2))
    assert min(digits(fit.slope, truth.slope), digits(fit.sse, truth.sse)) >= 12


def test_errors_use_the_effective_sample_size(client):
    rng = np.random.default_rng(1)
    x, y, ages = rng.normal(size=300), rng.normal(size=300), rng.integers(0, 500, 300)
    weight, fade = rng.uniform(1, 3, 300), 2.0 ** (-(ages - ages.min()) / 69)
    client.configure("s", half_life="69s", keep=20)
    client.add("s", x, y, weight=weight, time=T - ages)
    fit, truth = client.fit("s"), exact_fit([x], y, weight * fade)
    effective = fade.sum() ** 2 / (fade**2).sum()
    assert (fit.n, fit.n_effective) == (300, pytest.approx(effective, rel=1e-13))
    assert list(fit.stderr.values()) == pytest.approx(
        truth._replace(dof=effective - 2).stderr, rel=1e-12
    )


def test_a_span_is_not_faded(client):
    client.configure("s", half_life="1s")
    client.add("s", y=[0, 0, 3], time=[T, T + 1, T + 2])
    assert client.fit("s", last=3).slope == 1.5 != client.fit("s").slope


def test_only_kept_rows_can_be_deleted(client):
    client.configure("*", half_life="1m", keep=50)
    y, times = np.random.default_rng(2).normal(size=200), T + np.arange(200)
    client.add("clean", y=np.delete(y, 190), time=np.delete(times, 190))
    client.add("s", y=np.where(times == T + 190, 1e30, y), time=times)
    with pytest.raises(livefit.Refused, match="half_life"):
        client.delete("s", end=T + 195)
    assert client.delete("s", start=T + 190, end=T + 191) == 1
    assert client.fit("s").coef == client.fit("clean").coef

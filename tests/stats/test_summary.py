import copy
import pickle

import numpy as np
import pytest

import livefit
from exact import T, digits, exact_fit, worst_digits
from livefitd import Summary


def summarised(x, y, weight=None, degree=1):
    summary = Summary(degree)
    summary.add(x, y, weight)
    return summary


@pytest.mark.parametrize("seed", range(120))
def test_any_split_merged_in_any_order_is_the_exact_fit(seed):
    rng = np.random.default_rng(seed)
    inputs, degree = [(1, 1), (3, 1), (1, 3), (2, 2)][seed % 4]
    count = int(rng.integers(12, 50))
    offset = 10.0 ** rng.integers(0, 4) * (seed % 3 > 0)
    term_scales = 10.0 ** rng.choice([-100, -40, 0, 40, 100], inputs)
    x = (offset + rng.uniform(-1, 1, (count, inputs))) / (offset + 1) * term_scales ** (1 / degree)
    y = rng.uniform(-1, 1, count) * 10.0 ** rng.choice([-100, 0, 100])
    weight = (
        10.0 ** (rng.uniform(-2, 2, count) + rng.choice([-48, 0, 48])) if seed % 5 < 2 else None
    )
    pieces = np.split(rng.permutation(count), np.sort(rng.integers(0, count, 6)))
    parts = [
        summarised(x[at], y[at], None if weight is None else weight[at], degree) for at in pieces
    ]
    while len(parts) > 1:
        taken = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(taken)
    fit, truth = parts[0].fit(), exact_fit(x.T, y, weight, degree=degree)
    assert (fit.status, fit.n) == ("ok", count)
    assert worst_digits(fit.coef.values(), truth.coef) >= 14
    assert digits(fit.sigma, truth.sigma) >= 14


@pytest.mark.parametrize("count", [31, 32, 33, 511, 513, 8191, 8193])
def test_sizes_around_the_kernels_blocks(count):
    rng = np.random.default_rng(count)
    x, y, weight = rng.integers(1, 1000, (3, count)).astype(float)
    assert (
        worst_digits(summarised(x, y, weight).fit().coef.values(), exact_fit([x], y, weight).coef)
        >= 15
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 2.5])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_every_choice_comes_from_the_same_sums(degree, ridge, intercept):
    rng = np.random.default_rng(7)
    a, b, c, y = rng.normal(50, 3, (4, 40))
    fit = summarised({"a": a, "b": b, "c": c}, y, degree=3).fit(
        inputs=["c", "a"], degree=degree, ridge=ridge, intercept=intercept
    )
    truth = exact_fit([c, a], y, degree=degree, ridge=ridge, intercept=intercept)
    names = [name + power for name in "ca" for power in ("", "^2", "^3")[:degree]]
    assert list(fit.coef) == ["intercept"] * intercept + names
    assert worst_digits([*fit.coef.values(), fit.sse], [*truth.coef, truth.sse]) >= 14
    residuals = y - fit.predict({"a": a, "c": c})
    assert residuals @ residuals == pytest.approx(fit.sse, rel=1e-9)


def test_sixty_four_terms_and_no_more():
    rng = np.random.default_rng(8)
    x, coef = rng.normal(size=(300, 64)), rng.normal(size=64)
    assert list(summarised(x, x @ coef + 2).fit().coef.values()) == pytest.approx([2, *coef])
    with pytest.raises(livefit.Refused, match="limit of 64"):
        summarised(x[:, :33], x[:, 0], degree=2)


def test_a_cubic_in_unix_time_is_not_collinear_and_predicts_far_from_zero():
    x = T + np.arange(100.0)
    y = (x - T - 40) ** 3
    fit = summarised(x, y, degree=3).fit()
    assert (fit.status, fit.sse) == ("ok", 0)
    assert fit.predict(x) == pytest.approx(y, abs=1e-9)


def test_a_left_out_power_below_a_kept_one():
    a, b = np.random.default_rng(9).integers(10, 50, (2, 30)).astype(float)
    fit = summarised({"a": a, "b": b, "c": a + b}, (a + b) ** 2 + a, degree=2).fit()
    expected = {"intercept": 0, "a": 1, "a^2": 0, "b": 0, "b^2": 0, "c": None, "c^2": 1}
    assert fit.coef == pytest.approx(expected, abs=1e-20)


def test_bad_rows_are_skipped_and_counted():
    x = np.arange(5000.0)
    y = 2 * x
    y[[0, 700, 701, 4999]] = np.nan, np.inf, 1e101, np.nan
    fit = summarised(x, y).fit()
    assert (fit.n, fit.skipped, fit.slope) == (4996, 4, 2)


def test_merging_copying_and_pickling_leave_the_original_alone():
    first, second = summarised([0, 1], [0, 1]), summarised([100, 101], [7, 9])
    before = second.fit()
    first.merge(second)
    for twin in (copy.copy(second), pickle.loads(pickle.dumps(second))):
        assert twin.fit() == before
        twin.add(5, 5)
    assert second.fit() == before
    assert first.merge(first).fit().n == 8


def test_summaries_of_other_shapes_do_not_merge():
    for other in (summarised({"t": 1}, 1), summarised(1, 1, degree=2)):
        with pytest.raises(livefit.Refused):
            summarised(1, 1).merge(other)
    assert Summary().merge(Summary()).fit().status == "empty"


def test_a_trend():
    summary = Summary()
    summary.add(y=[1, 3, 5], time=[T, T + 1, T + 2])
    assert (summary.fit().coef["time"], summary.fit().predict(T + 10)) == (2, 21)


def test_the_degree_cannot_be_changed():
    summary = Summary(degree=2)
    with pytest.raises(AttributeError):
        summary.degree = 3
    assert pickle.loads(pickle.dumps(summary)).degree == 2

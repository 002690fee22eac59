"""Quantile, Deming and lasso fits: their time and digits against peers, and their ranges."""

import warnings

import numpy as np
import statsmodels.api as sm

import fit_trials as trials
from harness import chosen, heading, row, running_daemon, seconds, time_text


def quantiles(client):
    heading("rows", "inputs", "quantile", "livefit", "statsmodels", "ratio", "its excess loss")
    client.configure("q", keep="all")
    for count, inputs in ((100, 1), (10_000, 1), (10_000, 5), (10_000, 20), (1_000_000, 3)):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(count, inputs))
        y, design = x.sum(axis=1) + rng.standard_t(3, count), sm.add_constant(x)
        client.drop("q")
        client.add("q", x, y)
        for quantile in (0.5, 0.95):
            fits = (
                lambda q=quantile: list(client.fit("q", quantile=q).coef.values()),
                lambda q=quantile, y=y, design=design: sm.QuantReg(y, design).fit(q).params,
            )
            ours, theirs = (seconds(fit, 1 if count > 10_000 else 9) for fit in fits)
            lefts = (y - design @ fit() for fit in fits)
            least, other = (left @ (quantile - (left < 0)) for left in lefts)
            times = time_text(ours), time_text(theirs), f"{theirs / ours:.1f}×"
            row(f"{count:,}", inputs, quantile, *times, f"{other / least - 1:.0e}")


def lassos(client):
    try:
        from sklearn.linear_model import Lasso
    except ImportError:
        return print("scikit-learn is not installed")
    heading("inputs", "lasso", "terms left", "livefit", "scikit-learn", "digits alike")
    for inputs in (3, 20, 60):
        rng = np.random.default_rng(1)
        x = rng.normal(5, 1, (10_000, inputs)) + rng.normal(size=(10_000, 1))
        y, weight = x @ rng.normal(size=inputs) + rng.normal(size=10_000), rng.uniform(1, 3, 10_000)
        client.add(name := f"lasso/{inputs}", x, y, weight=weight)
        for penalty in (0.01, 0.5):
            peer = Lasso(penalty, tol=1e-15, max_iter=100_000, precompute=True)
            theirs = seconds(lambda data=(x, y, weight), peer=peer: peer.fit(*data), 3)
            ours = seconds(lambda name=name, penalty=penalty: client.fit(name, lasso=penalty))
            coef = np.array(list(client.fit(name, lasso=penalty).coef.values()))
            expected = np.r_[peer.intercept_, peer.coef_]
            miss = np.max(abs(coef - expected) / np.where(expected, abs(expected), 1))
            times = time_text(ours), time_text(theirs)
            row(inputs, penalty, np.count_nonzero(coef[1:]), *times, f"{-np.log10(miss):.1f}")


def ranges(client):
    heading("method", "samples", "slope covered at correlation 0", "0.5", "0.9")
    for method in ({"quantile": 0.5}, {"quantile": 0.9}, {"deming": 1.0}, {"deming": 4.0}):
        for count in (60, 200, 2000):
            shares = (
                trials.relation_coverage(client, 2000, count, correlation, **method)[0]
                for correlation in (0, 0.5, 0.9)
            )
            label = "`{}={}`".format(*next(iter(method.items())))
            row(label, f"{count:,}", *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers' own, on convergence
    with running_daemon() as (_, client):
        for part in chosen([quantiles, lassos, ranges]):
            part(client)
            print()

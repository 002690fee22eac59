"""`Summary.walk` and the two regressors, beside their peers, in this process."""

import math
from functools import partial
from importlib.util import find_spec

import numpy as np
import polars

import livefitd
from harness import chosen, heading, rate_text, row, seconds, time_text


def _samples(count, inputs):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, inputs))
    return x, x @ rng.normal(size=inputs) + 10 + rng.normal(size=count)


def _frame(x):
    return polars.DataFrame({f"x{at}": column for at, column in enumerate(x.T)})


def _walked(x, y):
    return livefitd.Summary().walk(x, y)


def _polars_online(frame):
    import polars_online

    spec = polars_online.spec.rls(
        "fit", targets=["y"], features=frame.columns[:-1], delta=1e-9, half_life=math.inf
    )
    return polars_online.ModelBank([spec]).fit_predict(frame)["fit"].struct["pred_y"]


def walk():
    heading("inputs", "rows", "`Summary.walk`", "polars-online `rls`", "ratio")
    for inputs, most in ((1, 1_000_000), (8, 1_000_000), (32, 100_000), (64, 100_000)):
        for count in (100, 10_000, most):
            x, y = _samples(count, inputs)
            frame = _frame(x)
            ours, theirs = partial(_walked, frame, y), ["not installed", ""]
            speed = count / seconds(ours)
            if find_spec("polars_online"):
                peer = partial(_polars_online, frame.with_columns(y=y))
                assert math.isclose(peer()[-1], ours()[-1], rel_tol=1e-6)
                rate = count / seconds(peer)
                theirs = [rate_text(rate), f"{speed / rate:.3g}×"]
            row(inputs, f"{count:,}", rate_text(speed), *theirs)


def river():
    from river import linear_model, preprocessing

    models = {
        "livefit": livefitd.river.Regressor(),
        "`LinearRegression`": linear_model.LinearRegression(),
        "the same after `StandardScaler`": (
            preprocessing.StandardScaler() | linear_model.LinearRegression()
        ),
        "`BayesianLinearRegression`": linear_model.BayesianLinearRegression(),
    }

    def loop(model, samples):
        model = model.clone()
        for x, y in samples:
            model.predict_one(x)
            model.learn_one(x, y)

    heading("features, for one prediction and one sample learnt", *models)
    for inputs in (1, 8, 32, 64):
        x, y = _samples(2000, inputs)
        samples = list(zip(_frame(x).to_dicts(), y.tolist(), strict=True))
        times = (seconds(partial(loop, model, samples), 3) for model in models.values())
        row(inputs, *(time_text(each / len(y)) for each in times))


def sklearn():
    from sklearn.linear_model import LinearRegression

    heading("features", "rows", "`fit`", "`LinearRegression.fit`", "`predict`", "its `predict`")
    for inputs, count in ((1, 100), (8, 100), (1, 1_000_000), (8, 1_000_000), (64, 100_000)):
        x, y = _samples(count, inputs)
        models = livefitd.sklearn.Regressor(), LinearRegression()
        works = [partial(m.fit, x, y) for m in models] + [partial(m.predict, x) for m in models]
        row(inputs, f"{count:,}", *(time_text(seconds(work)) for work in works))


if __name__ == "__main__":
    for part in chosen([walk, river, sklearn]):
        part()
        print()

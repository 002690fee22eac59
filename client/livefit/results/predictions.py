"""A fit's predictions beside a stream's kept rows."""

import numpy as np

from livefit.errors import BadRequest, shown
from livefit.results.fit import Fit
from livefit.results.table import Table

PREDICTED = ("predicted", "low", "high", "residual")


def add_predictions(samples: Table, fit: Fit) -> None:
    """An input whose name is taken gets "x." in front, as the daemon does for its own columns."""
    if fit.model is None:
        raise BadRequest("that fit has no coefficients, so it predicts nothing")
    columns = {f"x.{name}" if name in PREDICTED else name: v for name, v in samples.columns.items()}
    inputs = {"time": columns["time_ns"].view("datetime64[ns]")}
    for name in list(columns)[1:-3]:
        inputs[name] = inputs[name.removeprefix("x.")] = columns[name]
    if absent := [name for name in fit.inputs if name not in inputs]:
        raise BadRequest(f"that fit needs the input {shown(absent[0])}, which the stream lacks")
    predicted = fit.predict(inputs)
    low, high = fit.predict_interval(inputs) or np.full((2, len(samples)), np.nan)
    added = predicted, low, high, fit.screened(columns["y"]) - predicted
    samples.columns = columns | dict(zip(PREDICTED, added, strict=True))

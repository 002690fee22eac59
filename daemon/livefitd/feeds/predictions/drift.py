"""Notices when a fit's slope in time is carried far beyond the samples that gave it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit import Fit
from livefit.results.coefficients import codes_of
from livefit.results.display import date_text, span_text
from livefit.terms.grammar import TIME
from livefit.values.times import to_seconds


def drift_warning(fit: Fit, times: NDArray[Any]) -> str | None:
    """If a time lies further outside the fitted span than that span is long."""
    drifts = any(TIME[0] in code for code in codes_of(vars(fit)))
    if not drifts or fit.start is None or fit.end is None:
        return None
    seconds, length = to_seconds(times.view(np.int64)), fit.end - fit.start
    before, after = (
        np.fmax.reduce(gaps, initial=0) for gaps in (fit.start - seconds, seconds - fit.end)
    )
    if max(before, after) <= length:
        return None
    side, edge = ("after", fit.end) if after > before else ("before", fit.start)
    return (
        f"the fit's slope in time comes from {span_text(length)} of samples, and is carried to "
        f"{span_text(max(before, after))} {side} {date_text(edge)}; the ranges assume that it "
        "holds there, so fit samples nearer that time, or leave the time out"
    )

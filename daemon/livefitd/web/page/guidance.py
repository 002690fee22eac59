"""What to do when a stream's page has little to show, in the names of the page's controls."""

from typing import Any

from livefit import Fit, Forecast
from livefit.results.display import counted, date_text
from livefitd.views.wording import follows_time

_MOST_OF_FIT = 0.9
_LONGER = "Set “Span” to a longer one, or to all time."


def next_step(fit: Fit, forecast: Forecast | None, span: dict[str, Any]) -> str:
    """Nothing, for an ordinary fit."""
    has_span = bool(span.keys() & {"last", "start"})
    if fit.age is None:
        skipped = (
            f" It has skipped {counted(fit.skipped, 'sample')}: `livefit streams --json` says why."
        )
        return (
            f"This stream is empty.{skipped * bool(fit.skipped)} Check what its sensor sends; "
            "samples will appear here as they arrive."
        )
    if fit.n == 0 and "start" in span:
        return "No samples lie in this span. Pick another “Day”, or press “Zoom out”."
    if fit.n == 0:
        return (
            "No samples lie in this span. Set “Span” to all time, or “Up to” to the newest sample."
        )
    if fit.status == "too_few":
        problem = f"A fit needs more than {counted(fit.n, 'sample')}."
        way = "Keep this page open: the line appears when enough have arrived."
    elif fit.status == "no_variation":
        same = "time" if follows_time(fit) else " and ".join(fit.inputs)
        problem = f"Every sample has the same {same}, so there is no slope."
        way = f"Send one with another {same}, and the line appears here."
    elif _is_flat(fit):
        problem = (
            "The line is flat: y is the same in every sample, and reaches no other “Threshold”."
        )
        way = "If y should vary, check whether its sensor is stuck."
    elif forecast and forecast.n < _MOST_OF_FIT * fit.n and not has_span:
        return (
            f"The level jumped or turned at {date_text(forecast.since)}. For the slope from then "
            "on, set “Span” to since the last jump."
        )
    else:
        return ""
    return f"{problem} {_LONGER if has_span else way}"


def snapping_text(fit: Fit, asked: dict[str, Any], used: dict[str, Any]) -> str:
    """Why the fit is not quite the one that was asked for."""
    if used == asked:
        return ""
    if asked.get("robust") and not used.get("robust"):
        return (
            "This is the ordinary fit. “Robust fit” needs single samples, and the stream keeps "
            "only its newest that way, up to its setting `keep`."
        )
    if isinstance(used.get("last"), int):
        return f"This fit is of the newest {counted(fit.n, 'sample')}: older ones are kept as sums."
    return (
        "Older samples are kept as sums, so this is the nearest span that can be shown: "
        f"{date_text(fit.start)} to {date_text(fit.end)}."
    )


def _is_flat(fit: Fit) -> bool:
    return fit.sse == 0 and not any(list(fit.coef.values())[1:])

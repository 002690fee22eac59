"""A stream's steady stretches as a matplotlib figure."""

from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from livefit import Fit
from livefit.results.display import counted, date_text, labelled, printable
from livefitd.views.figure import as_dates, drawing
from livefitd.views.points import Evidence, Points, span_of_fit, thinned
from livefitd.views.scene import MOST_DRAWN_ROWS
from livefitd.views.wording import fitting_unit, follows_time, headline

_COLOURS = ("#2563b8", "#d9480f", "#0b8a7d", "#7c3aed", "#a16207")
_INK = "#1f2933"
_NAMED_STRETCHES = 5
_CURVE_POINTS = 200
_FEWEST_DRAWN = 100


def save_breaks(
    path: Path, whole: Fit, stretches: list[Fit], evidence: Evidence, per: str | None
) -> None:
    """A trend is drawn as it is, and a relation as its residuals from the first stretch's fit."""
    is_trend = follows_time(whole)
    reference = next((fit for fit in stretches if fit.model), whole)
    has_curves = not is_trend and len(whole.inputs) == 1
    unit = fitting_unit(whole, per)
    with drawing(path, whole.stream or "") as figure:
        over_time, *below = figure.subplots(1 + has_curves, squeeze=False)[:, 0]
        for at, (fit, colour) in enumerate(zip(stretches, cycle(_COLOURS))):
            start, end = span_of_fit(vars(fit)).values()
            for held, face in zip((evidence.rows, evidence.means), (colour, "none"), strict=True):
                points = held.take((start <= held.time) & (held.time < end))
                share = max(MOST_DRAWN_ROWS * len(points.y) // max(len(held.y), 1), _FEWEST_DRAWN)
                y = points.y - (0 if is_trend else reference.predict(points.named(whole)))
                chosen = thinned(np.nan_to_num(y), share)
                style = {"color": colour, "markerfacecolor": face, "markersize": 2.5, "alpha": 0.5}
                over_time.plot(as_dates(points.time[chosen]), y[chosen], "o", mew=0.5, **style)
                for axes in below:
                    axes.plot(points.x[chosen, 0], points.y[chosen], "o", mew=0.5, **style)
            if at:
                over_time.axvline(as_dates(fit.start), color=_INK, linestyle="--", linewidth=1)
            if len(stretches) <= _NAMED_STRETCHES:
                label = f"from {date_text(fit.start)}: {headline(fit, unit)}"
                over_time.plot([], [], "o", color=colour, label=printable(label)[:140])
            if fit.model and is_trend:
                times = np.linspace(start, end, _CURVE_POINTS)
                over_time.plot(as_dates(times), fit.predict(times), color=_INK, linewidth=1.2)
            elif fit.model and below:
                _draw_curve(
                    below[0], fit, evidence.rows if len(evidence.rows.y) else evidence.means, colour
                )
        found = counted(len(stretches) - 1, "break") if stretches[1:] else "no break"
        found += "; rings are the means of older samples" * bool(len(evidence.means.y))
        over_time.set_title(found, loc="left", fontsize=9)
        height = "y" if is_trend else "y less the first fit"
        over_time.set(xlabel="time (UTC)", ylabel=labelled(height, whole.unit))
        for axes in below:
            axes.set(xlabel=printable(whole.inputs[0]), ylabel=labelled("y", whole.unit))
        if len(stretches) <= _NAMED_STRETCHES:
            figure.legend(loc="outside lower left", frameon=False)


def _draw_curve(axes: Axes, fit: Fit, points: Points, colour: str) -> None:
    x = np.linspace(points.x.min(), points.x.max(), _CURVE_POINTS)
    axes.plot(x, fit.predict(x), color=colour, linewidth=1.6, zorder=3)

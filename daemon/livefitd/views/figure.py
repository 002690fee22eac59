"""A scene as a matplotlib figure."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from livefit import Fit
from livefit.results.display import cell, printable, with_unit
from livefit.results.printouts import method_text, sigma_text, unset_text
from livefit.results.prospect import Prospect, level_text
from livefitd.views.scene import Scene
from livefitd.views.wording import fitting_unit, headline

_SAMPLE, _MEAN, _LINE, _LEVEL = "#2563b8", "#7b8794", "#d9480f", "#7c3aed"
_PATH, _OUTLIER = "#0b8a7d", "#b42318"
_MOST_LINES = 8
_STYLE: Any = {
    "text.parse_math": False,  # names may hold "$"
    "text.usetex": False,
    "timezone": "UTC",
    "date.converter": "concise",
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "grid.color": "#e8ebee",
}


@contextmanager
def drawing(path: Path, name: str) -> Iterator[Figure]:
    """A figure with a stream's name on top, which is saved at the end."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9, 6), dpi=130, layout="constrained")
        title = textwrap.fill(printable(name), 70)
        figure.suptitle(title, x=0.01, ha="left", fontsize=13, fontweight="bold")
        yield figure
        figure.savefig(path)


def as_dates(seconds: Any) -> Any:
    return (np.asarray(seconds) * 1e6).astype("datetime64[us]")


def save_figure(
    path: Path, fit: Fit, scene: Scene, prospect: Prospect | None, per: str | None
) -> None:
    with drawing(path, fit.stream or "") as figure:
        ratios = [3, 1] if scene.curve else [1]
        axes = figure.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=ratios)[:, 0]
        _draw_marks(axes[0], scene, "y")
        if scene.curve:
            _draw_curve(axes[0], scene)
            _draw_marks(axes[1], scene, "residual")
            axes[1].axhline(0, color=_LINE, linewidth=1)
            axes[1].set_ylabel(scene.residual_label)
        if scene.projection:
            _draw_projection(axes[0], scene)
        if prospect:
            _draw_level(axes[0], scene, prospect.level, fit.unit)
        if scene.x_is_time and fit.end is not None and fit.start == fit.end:
            axes[0].set_xlim(*_placed(scene, [fit.end - 5, fit.end + 5]))  # else it spans years
        axes[0].set_ylabel(scene.y_label)
        axes[-1].set_xlabel(printable(scene.x_label))
        axes[0].set_title(_caption(fit, prospect, per), loc="left", fontsize=9)
        handles, labels = axes[0].get_legend_handles_labels()
        figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=3 if 4 < len(labels) < 7 else 4,
            frameon=False,
        )


def _caption(fit: Fit, prospect: Prospect | None, per: str | None) -> str:
    lines = [printable(headline(fit, fitting_unit(fit, per)))]
    if fit.model:
        figures = f"n {fit.n:,}", f"R² {cell(fit.r2, 4)}", sigma_text(fit.to_dict(), 4)
        lines.append("    ".join(filter(None, [*figures, method_text(fit.to_dict())])))
    if fit.unset:
        lines.append(unset_text(fit.to_dict()))
    if prospect:
        lines += map(printable, prospect.lines())
    return "\n".join(
        textwrap.fill(line, 120, max_lines=_MOST_LINES, break_on_hyphens=False) for line in lines
    )


def _placed(scene: Scene, x: Any) -> Any:
    return as_dates(x) if scene.x_is_time else x


def _draw_marks(axes: Axes, scene: Scene, height: str) -> None:
    size = 5 if len(scene.samples.x) < 100 else 3
    styles: dict[str, Any] = {
        "means": {"color": _MEAN, "markerfacecolor": "none", "markeredgewidth": 0.7},
        "samples": {"color": _SAMPLE, "alpha": 0.6, "markeredgewidth": 0},
        "outliers": {"color": _OUTLIER, "marker": "x", "markeredgewidth": 1},
    }
    for part, style in styles.items():
        if part in scene.keys:
            marks, label = getattr(scene, part), scene.keys[part]
            x, y = _placed(scene, marks.x), getattr(marks, height)
            axes.plot(x, y, ls="", markersize=size, label=label, **{"marker": "o"} | style)


def _draw_curve(axes: Axes, scene: Scene) -> None:
    assert scene.curve
    x = _placed(scene, scene.curve.x)
    axes.plot(x, scene.curve.y, color=_LINE, linewidth=1.6, label=scene.keys["line"])
    if scene.second:
        axes.plot(x, scene.second.y, "--", color=_LINE, linewidth=1.6, label=scene.keys["second"])
    for part, alpha in (("line_band", 0.3), ("sample_band", 0.1)):
        if band := getattr(scene.curve, part):
            axes.fill_between(x, *band, color=_LINE, alpha=alpha, lw=0, label=scene.keys[part])


def _draw_projection(axes: Axes, scene: Scene) -> None:
    assert scene.projection
    x, y, band, extent = scene.projection
    x = _placed(scene, x)
    axes.plot(x, y, color=_PATH, linewidth=1.6, label=scene.keys["path"])
    axes.plot(x[[0, 0]], extent, linestyle="none")
    limits = axes.get_ylim()
    axes.fill_between(x, *band, color=_PATH, alpha=0.15, lw=0, label=scene.keys["path_band"])
    axes.set_ylim(limits)


def _draw_level(axes: Axes, scene: Scene, level: float, unit: str | None) -> None:
    low, high = axes.get_ylim()
    if scene.crossing is not None or low <= level <= high:
        label = f"threshold {with_unit(level_text(level), unit)}"
        axes.axhline(level, color=_LEVEL, linestyle="--", linewidth=1, label=label)
    if scene.crossing is not None:
        axes.plot(_placed(scene, [scene.crossing]), [level], "o", color=_LEVEL)

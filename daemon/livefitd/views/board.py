"""The table of `livefit watch`: the latest fit of each stream, kept up to date from changes."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.text import Text

from livefit import Client, Fit, Refused, Timeout, UnknownStream
from livefit.results.display import cell, printable, quantity_text, span_text
from livefit.results.printouts import final_level
from livefit.results.prospect import Prospect, level_text
from livefit.results.units import Unit, fitted_unit, unit_for
from livefitd.views.prospect import prospects_of
from livefitd.views.terminal import terminal_table
from livefitd.views.threshold import Threshold, fits_against
from livefitd.views.wording import coefficients_text, has_time_term, slope_reach, slope_unit

MOST_FOLLOWED = 500
"""A whole `Fit` costs the daemon 20 times as much as a row of `fits`. For a larger fleet, it is
cheaper to have the daemon sort, and to fetch only the fits that will be on the screen."""

_LINES_AROUND_ROWS = 4


class Board:
    def __init__(
        self,
        client: Client,
        pattern: str,
        options: dict[str, Any],
        sort: str = "stream",
        per: str | None = None,
        threshold: Threshold | None = None,
    ) -> None:
        self._client, self._pattern, self._options = client, pattern, options
        self._sort, self._per, self._threshold = sort, per, threshold
        self._fits: dict[str, Fit] = {}
        self._prospects: dict[str, Prospect] = {}
        self._places: dict[str, int] = {}
        self._mark: Any = None
        self._clock_offset = 0.0
        self._has_several = False

    def refresh(self, count: int) -> None:
        """Bring at least the first `count` rows up to date."""
        # A forecast can fall overdue with no new sample, so it is asked for each time.
        if self._mark is None or len(self._fits) > MOST_FOLLOWED or self._threshold:
            names = self._sorted_names()
            if len(names) > MOST_FOLLOWED:
                self._take(self._fits_of(names[:count]), None, True)
                return
        self._take(*self._client.changes(self._pattern, since=self._mark, **self._options))

    def heading(self) -> list[str]:
        shared = ["stream", "n", "slope", "±", "R²", "age"]
        several = ["coefficients"] if self._has_several else []
        if self._threshold is None:
            return [*shared, "level", "skipped", *several]
        return [*shared, "now", f"reaches {level_text(self._threshold.level)}", *several]

    def rows(self, count: int) -> list[list[str]]:
        names = sorted(self._fits, reverse=self._sort == "-stream")
        fits = sorted((self._fits[name] for name in names), key=self._rank)[:count]
        unit, daemon_now = unit_for(map(vars, fits), self._per), time.time() + self._clock_offset
        return [self._cells(fit, slope_unit(has_time_term(fit), unit), daemon_now) for fit in fits]

    def footer(self, shown: int) -> str:
        if not self._fits:
            return "No stream matches yet"
        total = len(self._fits) if self._mark else f"over {MOST_FOLLOWED}"
        return f"{shown} of {total} streams"

    def _sorted_names(self) -> list[str]:
        options = self._options | {"sort": self._sort, "limit": MOST_FOLLOWED + 1}
        try:
            table = fits_against(self._client, self._pattern, self._threshold, **options)
        except Refused:
            if self._mark is None:
                raise
            self._prospects = {}  # the span has moved to where no stream can answer it
            return []
        self._places = {name: at for at, name in enumerate(table["stream"])}
        if self._threshold:
            self._prospects = prospects_of(table, self._threshold.level)
        return list(self._places)

    def _fits_of(self, names: Iterable[str]) -> list[Fit]:
        fits = []
        for name in names:
            with suppress(Refused, UnknownStream):  # it cannot answer the span, or has just gone
                fits.append(self._client.fit(name, **self._options))
        return fits

    def _take(self, fits: list[Fit], mark: Any, complete: bool) -> None:
        self._fits = ({} if complete else self._fits) | {fit.stream or "": fit for fit in fits}
        self._mark = mark
        self._has_several = any(map(_has_several_terms, self._fits.values()))
        if fits:
            self._clock_offset = (fits[-1].queried or 0) - time.time()

    def _rank(self, fit: Fit) -> float:
        """What is undetermined comes last."""
        value: float | None
        match column := self._sort.removeprefix("-"):
            case "stream":
                value = 0
            case "age":
                value = None if fit.age is None else fit.age - (fit.queried or 0)
            case "crossing":
                return self._places.get(fit.stream or "", math.inf)
            case _:
                value = getattr(fit, column)
        return math.inf if value is None else -value if self._sort.startswith("-") else value

    def _cells(self, fit: Fit, unit: Unit, daemon_now: float) -> list[str]:
        sloped = unit.of(fitted_unit(vars(fit)))
        # An unchanged fit is not sent again, so it is aged here.
        age = None if fit.age is None else fit.age + daemon_now - (fit.queried or 0)
        if self._threshold is None:
            ending = [quantity_text(final_level(vars(fit)), fit.unit), cell(fit.skipped)]
        else:
            prospect = self._prospects.get(fit.stream or "", Prospect(self._threshold.level, None))
            ending = [prospect.position, prospect.words().answer]
        if self._has_several:
            ending.append(coefficients_text(fit.coef, sloped) if _has_several_terms(fit) else "")
        return [
            fit.stream or "",
            cell(fit.n),
            sloped.text(fit.slope, 4) if fit.status == "ok" else fit.status.replace("_", " "),
            cell(unit.scaled(slope_reach(fit)), 2),
            cell(fit.r2, 4),
            span_text(age),
            *ending,
        ]


def _has_several_terms(fit: Fit) -> bool:
    return fit.model is not None and len(fit.model["coef"]) > 2


def show_board(board: Board, ticks: Iterable[object]) -> None:
    """Redraw in place at each tick. The last table stays on the screen."""
    with Live(auto_refresh=False) as live:
        for _ in ticks:
            width, height = live.console.size
            count, trouble = max(height - _LINES_AROUND_ROWS, 1), None
            try:
                board.refresh(count)
            except Timeout as error:
                trouble = Text(f"Out of date: {printable(str(error))}", "bold red")
            rows = board.rows(count)
            footer = trouble or Text(f"{board.footer(len(rows))}; Ctrl-C stops", "dim")
            live.update(Group(terminal_table(board.heading(), rows, width), footer), refresh=True)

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
from livefit.results.display import cell, printable, span_text
from livefitd.views.terminal import terminal_table
from livefitd.views.wording import forecast, is_straight, slope_reach, unit_of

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
        level: float | None = None,
    ) -> None:
        self._client, self._pattern, self._options = client, pattern, options
        self._sort, self._per, self._level = sort, per, level
        self._fits: dict[str, Fit] = {}
        self._mark: Any = None
        self._clock_offset = 0.0

    def refresh(self, count: int) -> None:
        """Bring at least the first `count` rows up to date."""
        if self._mark is None or len(self._fits) > MOST_FOLLOWED:
            choice: Any = {"crossing": self._level, "sort": self._sort, "limit": MOST_FOLLOWED + 1}
            names = self._client.fits(self._pattern, **choice, **self._options)["stream"]
            if len(names) > MOST_FOLLOWED:
                self._take(self._fits_of(names[:count]), None, True)
                return
        self._take(*self._client.changes(self._pattern, since=self._mark, **self._options))

    def heading(self) -> list[str]:
        last = "skipped" if self._level is None else f"reaches {self._level:g}"
        return ["stream", "n", "slope", "±", "R²", "age", last]

    def rows(self, count: int) -> list[list[str]]:
        names = sorted(self._fits, reverse=self._sort == "-stream")
        fits = sorted((self._fits[name] for name in names), key=self._rank)
        return [self._cells(fit, time.time() + self._clock_offset) for fit in fits[:count]]

    def footer(self, shown: int) -> str:
        if not self._fits:
            return "No stream matches yet"
        total = len(self._fits) if self._mark else f"over {MOST_FOLLOWED}"
        return f"{shown} of {total} streams"

    def _fits_of(self, names: Iterable[str]) -> list[Fit]:
        fits = []
        for name in names:
            with suppress(Refused, UnknownStream):  # it cannot answer the span, or has just gone
                fits.append(self._client.fit(name, **self._options))
        return fits

    def _take(self, fits: list[Fit], mark: Any, complete: bool) -> None:
        self._fits = ({} if complete else self._fits) | {fit.stream or "": fit for fit in fits}
        self._mark = mark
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
                wanted = self._level is not None and is_straight(fit)
                found = fit.crossing(self._level or 0) if wanted else None
                value = found.at if found and found.state != "receding" else None
            case _:
                value = getattr(fit, column)
        return math.inf if value is None else -value if self._sort.startswith("-") else value

    def _cells(self, fit: Fit, daemon_now: float) -> list[str]:
        # An unchanged fit is not sent again, so it is aged here.
        age = None if fit.age is None else fit.age + daemon_now - (fit.queried or 0)
        fit = Fit.from_dict(vars(fit) | {"queried": daemon_now})
        unit = unit_of(fit.trend, self._per)
        return [
            fit.stream or "",
            cell(fit.n),
            unit.text(fit.slope, 4) if fit.status == "ok" else fit.status.replace("_", " "),
            cell(unit.scaled(slope_reach(fit)), 2),
            cell(fit.r2, 4),
            span_text(age),
            cell(fit.skipped) if self._level is None else forecast(fit, self._level)[0],
        ]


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

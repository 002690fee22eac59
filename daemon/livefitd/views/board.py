"""The table of `livefit watch`: the latest fit of each stream, kept up to date from changes."""

import heapq
import math
import time
from collections.abc import Callable, Iterable, Sequence

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from livefit import Fit, Timeout
from livefit.calls import Changes
from livefit.display import cell, printable, span_text
from livefitd.views.wording import forecast, is_straight, slope_reach, unit_of


def terminal_table(heading: Sequence[str], rows: Iterable[Sequence[str]], width: int) -> Table:
    """Cells are never read as markup. A long name is cut short, so that the numbers survive."""
    cells = [[Text(printable(text)) for text in row] for row in [heading, *rows]]
    widths = [max(text.cell_len for text in column) for column in zip(*cells, strict=True)]
    room = max(width - sum(each + 2 for each in widths[1:]), len(heading[0]))
    table = Table(box=None, pad_edge=False)
    table.add_column(cells[0][0], no_wrap=True, max_width=room, style="cyan")
    for title in cells[0][1:]:
        table.add_column(title, justify="right", no_wrap=True)
    for row in cells[1:]:
        table.add_row(*row)
    return table


class Board:
    def __init__(self, sort: str, per: str | None, level: float | None) -> None:
        self._sort, self._per, self._level = sort, per, level
        self._fits: dict[str, Fit] = {}
        self._ranks: dict[str, float] = {}
        self._clock_offset = 0.0

    def __len__(self) -> int:
        return len(self._fits)

    def update(self, changes: Changes, now: float) -> None:
        """`now` is on any steady clock, the same as for `rows`."""
        if changes.complete:
            self._fits, self._ranks = {}, {}
        for fit in changes.fits:
            name = fit.stream or ""
            self._fits[name], self._ranks[name] = fit, self._rank(fit)
            self._clock_offset = (fit.queried or 0) - now

    def heading(self) -> list[str]:
        last = "skipped" if self._level is None else f"reaches {self._level:g}"
        return ["stream", "n", "slope", "±", "R²", "age", last]

    def rows(self, count: int, now: float) -> list[list[str]]:
        first: Callable[..., list[str]] = (
            heapq.nlargest if self._sort == "-stream" else heapq.nsmallest
        )
        names = first(count, self._fits, key=lambda name: (self._ranks[name], name))
        return [self._cells(self._fits[name], now + self._clock_offset) for name in names]

    def _rank(self, fit: Fit) -> float:
        """It must not change while the fit does not. What is undetermined comes last."""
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


def show_board(board: Board, looks: Iterable[Changes | Timeout]) -> None:
    """Redraw in place after each look. The last table stays on the screen."""
    with Live(auto_refresh=False) as live:
        for look in looks:
            (width, height), now = live.console.size, time.monotonic()
            if not isinstance(look, Timeout):
                board.update(look, now)
            rows = board.rows(max(height - 4, 1), now)
            footer = Text(f"{len(rows):,} of {len(board):,} streams; Ctrl-C stops", "dim")
            if isinstance(look, Timeout):
                footer = Text(f"Out of date: {printable(str(look))}", "bold red")
            elif not rows:
                footer = Text("No stream matches yet; Ctrl-C stops", "dim")
            live.update(Group(terminal_table(board.heading(), rows, width), footer), refresh=True)

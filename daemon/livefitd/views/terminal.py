"""A table that fits the width of a terminal."""

import re
from collections.abc import Iterable, Sequence

from rich.table import Table
from rich.text import Text

from livefit.results.display import printable

_GAP = 2
_SHORTEST_CUT_NAME = 16
_SHORTEST_CUT_LIST = 30
_SPARE_COLUMNS = ("±", "n", "R²", "age", "level", "coefficients", "now")


def terminal_table(heading: Sequence[str], rows: Iterable[Sequence[str]], width: int) -> Table:
    """Cells are never read as markup. A number is never cut: names are, then columns go."""
    names, *columns = (
        [Text(printable(text)) for text in column] for column in zip(heading, *rows, strict=True)
    )
    least = min(_width(names), _SHORTEST_CUT_NAME)
    for column in columns:
        if column[0].plain == "coefficients":
            room = _room(columns, width) - least + _width(column)
            column[1:] = [_shortened(text, max(room, _SHORTEST_CUT_LIST)) for text in column[1:]]
    for spare in _SPARE_COLUMNS:
        if _room(columns, width) < least:
            columns = [column for column in columns if column[0].plain != spare]
    table = Table(box=None, pad_edge=False)
    table.add_column(names[0], no_wrap=True, max_width=max(_room(columns, width), 1), style="cyan")
    for title, *_ in columns:
        table.add_column(title, justify="right", no_wrap=True)
    for row in list(zip(names, *columns, strict=True))[1:]:
        table.add_row(*row)
    return table


def _shortened(text: Text, width: int) -> Text:
    """A list without as many of its last items as it takes."""
    items = re.split(r", (?![^(]*\))", text.plain)  # not between arguments
    while text.cell_len > width and len(items) > 1:
        items.pop()
        text = Text(", ".join([*items, "…"]))
    return text


def _width(column: list[Text]) -> int:
    return max(text.cell_len for text in column)


def _room(columns: list[list[Text]], width: int) -> int:
    return width - sum(_width(column) + _GAP for column in columns)

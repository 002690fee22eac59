"""Writes a sheet's cells as tab-separated text, one line for each row, to be read as CSV is."""

import io
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import polars as pl

from livefitd.feeds.values.numbers import EITHER_WAY, shows_decimal_commas

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

SEPARATOR = "\t"


def as_text(sheet: "CalamineSheet", decimal: str | None) -> bytes:
    """Empty rows are kept so that lines count as rows do. Empty columns on the left are not."""
    if sheet.start is None:
        return b""
    rows = sheet.to_python()
    columns = [_split([row[at] for row in rows]) for at in range(sheet.width)]
    has_commas = [shows_decimal_commas(texts) for _, texts in columns]
    table = {}
    for at, (numbers, texts) in enumerate(columns):
        # A number's notation must agree with any that are stored as text, and leave no doubt.
        digits = numbers.cast(pl.String).str.strip_suffix(".0")
        if any(has_commas):
            digits = digits.str.replace(f"({EITHER_WAY})", "${1}0")
        if (decimal or ".,"[has_commas[at]]) == ",":
            digits = digits.str.replace(".", ",", literal=True)
        table[f"{at}"] = digits.fill_null(texts.str.replace_all(r"[\t\r\n]+", " "))
    text = io.BytesIO()
    text.write(b"\n" * sheet.start[0])
    pl.DataFrame(table).write_csv(text, include_header=False, separator=SEPARATOR)
    return text.getvalue()


def _split(cells: Sequence[Any]) -> tuple[pl.Series, pl.Series]:
    """A column's numbers, and its other cells as text. An error, such as #N/A, is empty."""
    kinds = set(map(type, cells))
    if {date, datetime} <= kinds:  # calamine gives midnight as a date, and one form reads faster
        cells = [f"{cell} 00:00:00" if type(cell) is date else cell for cell in cells]
    if timedelta in kinds:
        cells = [_clock(cell) if type(cell) is timedelta else cell for cell in cells]
    numbers = [cell if type(cell) is float else None for cell in cells]
    texts = [None if type(cell) is float else str(cell) or None for cell in cells]
    return pl.Series(numbers, dtype=pl.Float64), pl.Series(texts, dtype=pl.String)


def _clock(duration: timedelta) -> str:
    """As the format [h]:mm:ss shows it."""
    hours, rest = divmod(duration, timedelta(hours=1))
    return f"{hours:02}{str(rest)[1:]}"

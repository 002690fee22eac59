"""Writes whole rows and their results as JSON objects."""

import io
import json
from typing import IO

import polars as pl

from livefitd.feeds.predictions.columns import Added, free_names, named_columns
from livefitd.feeds.raw import PLAIN_NUMBER, Cells, Whole

_NUMBER = f"^{PLAIN_NUMBER}$"
_ESCAPED = r'["\\\x00-\x1f]'


class JsonRows:
    def __init__(self) -> None:
        self._labels: set[str] = set()
        """The columns that have shown a code such as 007, beside which 123 is text too."""

    def write(self, whole: Whole, added: Added, file: IO[bytes]) -> None:
        parts = self._table(whole, added) if isinstance(whole, Cells) else _records(whole, added)
        parts.write_csv(file, include_header=False, quote_style="never")  # which joins by commas

    def messages(self, whole: Whole, added: Added) -> list[bytes]:
        self.write(whole, added, buffer := io.BytesIO())
        return buffer.getvalue().split(b"\n")[:-1]

    def _table(self, whole: Cells, added: Added) -> pl.DataFrame:
        columns = named_columns(whole)
        fields = []
        for at, (name, cells) in enumerate(columns.items()):
            value = encoded(cells) if whole.typed else self._from_text(name, cells)
            key = "{" * (not at) + json.dumps(name, ensure_ascii=False) + ":"
            fields.append(pl.concat_str(pl.lit(key), pl.lit(value)).alias(f"{at}"))
        return pl.select(*fields, end=_ends(free_names(added, columns), list(added.values())))

    def _from_text(self, name: str, cells: pl.Series) -> pl.Series:
        """A plain number goes out as a number, with its own digits."""
        if name not in self._labels:
            if (is_number := cells.str.contains(_NUMBER)).all():
                return cells.fill_null("null")
            if not cells.str.contains(r"^0[0-9]+$").any():
                return cells.zip_with(is_number.fill_null(False), encoded(cells))
            self._labels.add(name)
        return encoded(cells)


def encoded(values: pl.Series) -> pl.Series:
    """Each value's JSON."""
    if values.dtype == pl.String and not values.str.contains(_ESCAPED).any():
        return ('"' + values + '"').fill_null("null")
    wrapped = values.alias("v").to_frame().to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")


def _ends(names: list[str], columns: list[pl.Series]) -> pl.Expr:
    """Objects without their opening brace."""
    fields = (pl.lit(column).alias(name) for name, column in zip(names, columns, strict=True))
    return pl.struct(fields).struct.json_encode().str.strip_prefix("{")


def _records(objects: pl.Series, added: Added) -> pl.DataFrame:
    """Adds to each object's own text, so that nothing in it changes."""
    head = pl.lit(objects).str.strip_suffix("}").str.strip_chars_end()
    # An object that is empty, or may have one of the names, is looked into.
    suspect = pl.lit(objects).str.contains(rf'"({"|".join(added)})"|\\u00[67]|^\{{\s*\}}')
    parts = pl.select(head=head, end=_ends(list(added), list(added.values())), suspect=suspect)
    alike: dict[tuple[str, ...], list[int]] = {}
    for at, text in zip(parts["suspect"].arg_true(), objects.filter(parts["suspect"]), strict=True):
        alike.setdefault(tuple(free_names(added, json.loads(text))), []).append(at)
    if not alike:
        return parts.drop("suspect")
    ends = parts["end"]
    for names, rows in alike.items():
        renamed = _ends(list(names), [column.gather(rows) for column in added.values()])
        ends.scatter(rows, pl.select(renamed).to_series())
    return (parts["head"] + "," + ends).str.replace(r"^\{,", "{").to_frame()

"""Writes whole rows and their results as JSON objects."""

import json
import re

import numpy as np
import polars as pl

from livefitd.feeds.predictions.columns import Added, free_names, named_columns
from livefitd.feeds.raw import PLAIN_NUMBER, Cells, Whole, mask

_NUMBER = f"^{PLAIN_NUMBER}$"
_ESCAPED = r'["\\\x00-\x1f]'


class JsonRows:
    def __init__(self) -> None:
        self._labels: set[str] = set()
        """The columns that have shown a code such as 007, beside which 123 is text too."""

    def text(self, whole: Whole, added: Added) -> str:
        return self._lines(whole, added).write_csv(include_header=False, quote_style="never")

    def messages(self, whole: Whole, added: Added) -> list[bytes]:
        return self.text(whole, added).encode().split(b"\n")[:-1]

    def _lines(self, whole: Whole, added: Added) -> pl.DataFrame:
        """The parts of each line, to be joined by commas."""
        if not isinstance(whole, Cells):
            return _extended(whole, added)
        columns = named_columns(whole)
        values = [
            encoded(cells) if whole.typed else self._from_text(name, cells)
            for name, cells in columns.items()
        ]
        keys = _keys([*columns, *free_names(added, columns)])
        return _parts(["{" + keys[0], *keys[1:]], [*values, *map(encoded, added.values())])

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
    if values.dtype.is_float():
        return values.cast(pl.String).set(~values.is_finite().fill_null(False), "null")
    if values.dtype == pl.String and not values.str.contains(_ESCAPED).any():
        return ('"' + values + '"').fill_null("null")
    wrapped = values.alias("v").to_frame().to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")


def _keys(names: list[str]) -> list[str]:
    return [json.dumps(name, ensure_ascii=False) + ":" for name in names]


def _parts(keys: list[str], values: list[pl.Series]) -> pl.DataFrame:
    table = pl.DataFrame({f"{at}": each for at, each in enumerate(values)})
    ends = [*[""] * (len(keys) - 1), "}"]
    return table.select(
        pl.concat_str(pl.lit(key), pl.nth(at), pl.lit(end)).alias(f"{at}")
        for at, (key, end) in enumerate(zip(keys, ends, strict=True))
    )


def _extended(objects: pl.Series, added: Added) -> pl.DataFrame:
    """Adds to each object's own text, so that nothing in it changes."""
    tails = _parts(_keys(list(added)), list(map(encoded, added.values())))
    heads = objects.str.strip_suffix("}").str.strip_chars_end()
    lines = pl.select(pl.concat_str(pl.lit(heads), *map(pl.lit, tails), separator=",")).to_series()
    # An object that is empty, or may have one of the names, is looked into.
    suspect = objects.str.contains(rf'"({"|".join(map(re.escape, added))})"|\\u00[67]')
    if len(places := np.flatnonzero(mask(suspect | (heads == "{")))):
        texts = zip(*(encoded(each.gather(places)) for each in added.values()), strict=True)
        redone = []
        for head, values in zip(heads.gather(places), texts, strict=True):
            keys = _keys(free_names(added, json.loads(head + "}")))
            redone.append(
                head + "," * (head != "{") + ",".join(map(str.__add__, keys, values)) + "}"
            )
        lines.scatter(places, redone)
    return lines.to_frame()

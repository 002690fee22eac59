"""Picks the named columns out of JSON or msgpack objects, which may nest or lack a field."""

import json
import reprlib
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import reduce
from operator import getitem, itemgetter
from typing import Any, cast

import msgspec
import numpy as np
import polars as pl

from livefit.frames.series import listed
from livefitd.feeds.formats.headings import closest
from livefitd.feeds.mapping import BARE, position
from livefitd.feeds.raw import Fault, Faults, text_cells

Path = tuple[str | int, ...]

UNDECODABLE: Any = object()
UNPARSED = "unparsed"
"""The field under which a record that cannot be decoded is passed on."""
_REPR = reprlib.Repr()  # which stops at a depth, unlike `repr`
_REPR.maxdict = _REPR.maxlist = _REPR.maxstring = _REPR.maxother = sys.maxsize


def from_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return UNDECODABLE


def path_to(record: Any, column: str) -> Path | None:
    """The keys that lead to a column. A name that holds dots comes before a path."""
    if (step := _step(record, column)) is not None:
        return (step,)
    for at, character in enumerate(column):
        step = _step(record, column[:at]) if character == "." else None
        if step is not None and (rest := path_to(record[step], column[at + 1 :])):
            return (step, *rest)
    return None


def _step(record: Any, name: str) -> str | int | None:
    if isinstance(record, list):
        at = int(name) if name.isdecimal() else position(name)
        return at if at is not None and at < len(record) else None
    if not isinstance(record, dict):
        return None
    if name in record:
        return name
    keys = tuple(key for key in record if isinstance(key, str))
    if (at := position(name)) is not None:
        return keys[at] if at < len(keys) else None
    found = closest(name, keys)
    return keys[found[0]] if len(found) == 1 else None


def pick(record: Any, column: str, bare: str) -> str | None:
    """A field as text, so that all sources share one reading of numbers and times."""
    if type(record) is dict and column in record:
        value = record[column]
    elif not isinstance(record, dict | list):
        value = record if column in (bare, "@1") and record is not UNDECODABLE else None
    elif path := path_to(record, column):
        value = reduce(getitem, path, cast(Any, record))
    else:
        return None
    if value is None or isinstance(value, float | int):
        return None if value is None else repr(value)
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    return value.isoformat() if isinstance(value, datetime) else f"<{type(value).__name__}>"


def to_cells(
    records: Sequence[Any], columns: Sequence[str], bare: str
) -> tuple[pl.DataFrame, Faults]:
    faults = [Fault.MALFORMED if record is UNDECODABLE else 0 for record in records]
    cells = {column: _column(records, column, bare) for column in columns}
    table = pl.DataFrame(cells) if cells else text_cells([], [[]] * len(records))
    return table, np.array(faults, np.uint8)


def _column(records: Sequence[Any], column: str, bare: str) -> pl.Series:
    with suppress(LookupError, ValueError, OverflowError):
        values = _all_at(records, column)
        kinds = set(map(type, values)) - {type(None)}
        if kinds <= {int, float}:
            texts = msgspec.json.encode(values)[1:-1].decode()  # faster than `repr`
            if "e" not in texts:  # a stream's name needs an exponent as Python writes it
                return pl.Series(texts.split(","), dtype=pl.String).replace("null", None)
        if kinds == {str}:
            return pl.Series(values, dtype=pl.String)
    return pl.Series([pick(record, column, bare) for record in records], dtype=pl.String)


def _all_at(records: Sequence[Any], column: str) -> Sequence[Any]:
    """A field of records that are all laid out like the first, which is faster than `pick`."""
    path = path_to(records[0], column)
    if not path or any("@" in column and isinstance(key, str) for key in path):
        raise LookupError(column)
    for key in path:
        if set(map(type, records)) != {dict if isinstance(key, str) else list}:
            raise LookupError(column)
        records = list(map(itemgetter(key), records))
    return records


def as_object(record: Any, text: str | bytes = "") -> dict[Any, Any]:
    """A whole record with a name for each part. `text` is what it was decoded from."""
    if record is UNDECODABLE:
        return {UNPARSED: text if isinstance(text, str) else text.decode(errors="backslashreplace")}
    if isinstance(record, list):
        return {f"column_{at}": value for at, value in enumerate(record, 1)}
    return record if isinstance(record, dict) else {BARE: record}


def json_texts(objects: Iterable[dict[Any, Any]]) -> pl.Series:
    """Strict JSON: NaN becomes null, and msgpack's bytes and times become text."""

    def text(fields: dict[Any, Any]) -> str:
        try:
            return msgspec.json.encode(fields).decode()
        except (TypeError, ValueError, RecursionError):  # such as half of a surrogate pair
            return json.dumps({UNPARSED: _REPR.repr(fields)})

    return pl.Series(list(map(text, objects)), dtype=pl.String)


def field_names(record: Any, depth: int = 4) -> list[str]:
    """The dotted paths in a record, for a message."""
    if not isinstance(record, dict) or not depth:
        return []
    return [
        name
        for key, value in record.items()
        for name in [f"{key}.{inner}" for inner in field_names(value, depth - 1)] or [str(key)]
    ]


def absent_note(record: Any, columns: Sequence[str]) -> list[str]:
    """Says so if a record lacks a column, since that is often a misspelling."""
    absent = [name for name in columns if isinstance(record, dict) and not path_to(record, name)]
    if not absent:
        return []
    return [f"the first record lacks {listed(absent)}; it has {listed(field_names(record))}"]

"""Reads --x INPUT=COL, which gives an input another name than its column has."""

from contextlib import suppress
from typing import Any

from livefit.errors import BadRequest
from livefitd.cli.feeding.source import Source
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import FeedError


def with_renames(source: Source, flags: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Mapping`. A column whose name reads as a rename is written =COL."""
    columns, renamed = list[str](), dict[str, str]()
    for flag in flags["x"]:
        name, _, column = flag.partition("=")
        is_special = _reads_as_rename(flag if name else column)
        if not is_special or _is_column(flag, source, flags):
            name, column = "", flag
        if column in columns:
            raise BadRequest("--x names the same column twice")
        columns.append(column)
        renamed |= {column: name} if name else {}
    return flags | {"x": tuple(columns), "renamed": renamed}


def _reads_as_rename(text: str) -> bool:
    name, _, column = text.partition("=")
    return name.isidentifier() and bool(column)


def _is_column(name: str, source: Source, flags: dict[str, Any]) -> bool:
    """Only a file can be looked at beforehand."""
    probe: dict[str, Any] = flags | {"x": (name,), "missing": (), "valid": {}}
    with suppress(FeedError):
        if file := source.file(Mapping(**probe, has_topics=source.has_messages)):
            first = next((rows for rows in file.rows() if len(rows.lines)), None)
            return first is not None and first.cells[name].is_not_null().any()
    return False

"""Reads --x INPUT=COL, which gives an input another name than its column has."""

from contextlib import suppress
from typing import Any

from livefit.errors import BadRequest
from livefitd.cli.feeding.source import Source
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import FeedError


def with_renames(source: Source, flags: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Mapping`. A column that has "=" in its name can be written =COL."""
    columns, renamed = list[str](), dict[str, str]()
    for flag in flags["x"]:
        name, _, column = flag.partition("=")
        if not column or (name and (not name.isidentifier() or _is_column(flag, source, flags))):
            name, column = "", flag
        if column in columns:
            raise BadRequest("--x names the same column twice")
        columns.append(column)
        renamed |= {column: name} if name else {}
    return flags | {"x": tuple(columns), "renamed": renamed}


def _is_column(name: str, source: Source, flags: dict[str, Any]) -> bool:
    """Only a file can be looked at beforehand."""
    probe: dict[str, Any] = flags | {"x": (name,), "missing": (), "valid": {}}
    with suppress(FeedError):
        if file := source.file(Mapping(**probe, has_topics=source.has_messages)):
            first = next((rows for rows in file.rows() if len(rows.lines)), None)
            return first is not None and first.cells[name].is_not_null().any()
    return False

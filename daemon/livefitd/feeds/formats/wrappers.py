"""Finds the list of records in a JSON document, as web APIs wrap it: {"data": [{…}, {…}]}."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any

from livefit.errors import shown
from livefit.frames.series import listed
from livefitd.feeds.formats.chunks import Chunk
from livefitd.feeds.formats.objects import field_names, path_to
from livefitd.feeds.mapping import position
from livefitd.feeds.raw import FeedError

ARRAY_OF_OBJECTS = r"\[[\s\[]*(?=\{)"
_PROBED_BYTES = 1 << 20
_SAMPLED_RECORDS = 1000
_DEEPEST = 16
_NOTED_LISTS = 3

Lists = dict[str, list[Any]]
"""By dotted path, which is empty for the document itself."""


def may_be_wrapper(chunk: Chunk, columns: Sequence[str]) -> bool:
    """Whether the text so far may be one document with its records inside. Only its end tells."""
    if not re.match(rb"\s*[\[{]", chunk.data):
        return False
    # Whole lines, since only then does JSON that is cut short fail at its very end.
    size = chunk.data.find(b"\n", _PROBED_BYTES) + 1 or len(chunk.data)
    if size > 2 * _PROBED_BYTES and chunk.count == 1:
        return True
    text = chunk.data[:size].decode().strip()
    in_array = re.match(ARRAY_OF_OBJECTS, text)
    try:
        first, end = json.JSONDecoder().raw_decode(text, in_array.end() if in_array else 0)
    except (ValueError, RecursionError) as error:
        return getattr(error, "pos", 0) >= len(text)
    is_alone = end == len(text) and not chunk.data[size:].strip()
    return bool(in_array or is_alone) and bool(wrapped_lists(first, columns))


def wrapped_lists(document: Any, columns: Sequence[str]) -> Lists:
    """The lists that have the columns, unless the document has them itself and so is a record."""
    return {} if _is_record(document, columns) else lists_with(document, columns)


def lists_with(document: Any, columns: Sequence[str]) -> Lists:
    def search(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, list[Any]]]:
        if isinstance(value, list) and _has_columns(value, columns):
            yield ".".join(path), value
        elif isinstance(value, dict | list) and len(path) < _DEEPEST:
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(inner, dict | list):
                    yield from search(inner, (*path, str(key)))

    return dict(search(document, ()))


def only_list(lists: Lists) -> tuple[str, list[Any]]:
    if len(lists) > 1:
        raise FeedError(
            f"several lists have these columns: {listed(list(lists))}; choose one with --records"
        )
    return next(iter(lists.items()))


def list_at(document: Any, path: str) -> list[Any] | None:
    found = _at(document, path)
    return found if isinstance(found, list) else None


def no_list_at(document: Any, path: str, columns: Sequence[str]) -> FeedError:
    lists = lists_with(document, columns)
    if "" in lists:
        hint = "the document is itself the list, so leave the option out"
    elif lists:
        hint = f"the columns are in {listed(list(lists))}"
    else:
        hint = f"it has {listed(field_names(document)) or 'no keys'}"
    return FeedError(f"--records {shown(path)} names no list in the JSON; {hint}")


def lists_note(record: Any, columns: Sequence[str]) -> list[str]:
    """Points out records within a record, which would otherwise be left out with no word."""
    if paths := list(filter(None, lists_with(record, columns))):
        advice = "to read that list in each record, give --records"
        return [f"the first record has these columns in {listed(paths)}; {advice}"]
    if all(_holds(record, column) for column in columns):
        return []
    inner = ((path, _at(record, path)) for path in field_names(record))
    return [
        f"the first record in {shown(path)} has {listed(field_names(value[0]))}"
        for path, value in inner
        if isinstance(value, list) and value and field_names(value[0])
    ][:_NOTED_LISTS]


def _has_columns(records: list[Any], columns: Sequence[str]) -> bool:
    # Any list of objects has positions, such as one that describes the columns.
    kind = list if all(position(column) is not None for column in columns) else dict | list
    sample = [*records[:_SAMPLED_RECORDS], *records[_SAMPLED_RECORDS:][-_SAMPLED_RECORDS:]]
    sample = [record for record in sample if isinstance(record, kind)]
    return all(any(_holds(record, column) for record in sample) for column in columns)


def _is_record(document: Any, columns: Sequence[str]) -> bool:
    if isinstance(document, dict) and all(position(column) is not None for column in columns):
        return False
    return all(_holds(document, column) for column in columns)


def _holds(record: Any, column: str) -> bool:
    return path_to(record, column) is not None and not isinstance(_at(record, column), dict | list)


def _at(document: Any, path: str) -> Any:
    keys = path_to(document, path)
    return reduce(getitem, keys, document) if keys else None

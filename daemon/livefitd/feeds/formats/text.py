"""Tells from its first lines what form a text has, and reads it."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from livefitd.feeds.formats.chunks import LONGEST_LINE_BYTES, Chunk, Then
from livefitd.feeds.formats.delimited import Delimited
from livefitd.feeds.formats.json_text import JsonDocument, JsonLines, read_wrapped
from livefitd.feeds.formats.layout import HEAD_LINES, find_layout
from livefitd.feeds.formats.objects import UNDECODABLE, from_json
from livefitd.feeds.formats.pairs import Pairs, has_pairs
from livefitd.feeds.formats.wrappers import may_be_wrapper
from livefitd.feeds.influx.grammar import is_line_protocol
from livefitd.feeds.mapping import BARE, Mapping
from livefitd.feeds.naming import UNDECODED
from livefitd.feeds.raw import FeedError, RawRows


class Reader(Protocol):
    def read(self, chunk: Chunk) -> Iterator[tuple[RawRows, Chunk]]:
        """The chunk's rows, each time with the lines that are left for later."""


log = logging.getLogger("livefitd.feeds")

ZIP_MAGIC = b"PK\x03\x04"
_SERIAL_MONITOR = re.compile(rb"^\d\d:\d\d:\d\d\.\d{3} -> ", re.MULTILINE)
_PADDING = re.compile(rb"^\0+", re.MULTILINE)


def read_text(chunks: Iterable[Chunk], mapping: Mapping) -> Iterator[RawRows]:
    _check_options(mapping)
    reader: Reader | None = JsonDocument(mapping) if mapping.records else None
    notes: list[str] = []
    rest, warned = Chunk(b"", 0, Then.MORE), False
    for chunk in chunks:
        if not chunk.data and not rest.data and (reader or chunk.then is not Then.END):
            continue
        if not chunk.after and chunk.data.startswith(ZIP_MAGIC):
            raise FeedError("a workbook must come from a file, and a zip archive be unpacked")
        if _SERIAL_MONITOR.match(chunk.data):  # the Arduino IDE's stamp, which has no date
            chunk = Chunk(_SERIAL_MONITOR.sub(b"", chunk.data), chunk.after, chunk.then)
        if b"\0" in chunk.data:  # what a power cut leaves before the logger's next row
            chunk = Chunk(_PADDING.sub(b"", chunk.data), chunk.after, chunk.then)
        notes = notes or _undecoded_note(chunk)
        rest = rest.before(chunk)
        if reader is None and mapping.format in (None, "json"):
            fits = len(rest.data) <= LONGEST_LINE_BYTES
            if fits and may_be_wrapper(rest, mapping.columns):
                if chunk.then in (Then.MORE, Then.PAUSE):
                    continue
                if wrapped := read_wrapped(rest, mapping):
                    yield from (rows._replace(notes=[*rows.notes, *notes]) for rows in wrapped)
                    return
        if reader is None:
            enough = rest.count >= HEAD_LINES or len(rest.data) > LONGEST_LINE_BYTES
            final = enough or chunk.then in (Then.END, Then.LATER)
            try:
                reader = _choose(rest, mapping, final)
            except FeedError as error:
                if final:
                    raise
                if chunk.then is Then.PAUSE and rest.count > 2 and not warned:
                    log.warning("still waiting: %s", error)
                    warned = True
                continue
        for rows, left in reader.read(rest):
            rest = left
            yield rows._replace(notes=[*rows.notes, *notes])


def _check_options(mapping: Mapping) -> None:
    if mapping.format == "xlsx" or mapping.sheet is not None:
        raise FeedError("--sheet and --format xlsx are for a workbook, which must be an .xlsx file")
    if mapping.records and mapping.format not in (None, "json", "jsonl"):
        raise FeedError(f"--records is for JSON, not --format {mapping.format}")


def _undecoded_note(chunk: Chunk) -> list[str]:
    if chunk.data.isascii() or (at := chunk.data.find(UNDECODED.encode())) < 0:
        return []
    line = chunk.after + chunk.data.count(b"\n", 0, at) + 1
    return [f"line {line} is the first with bytes that cannot be decoded; see --encoding"]


def _choose(chunk: Chunk, mapping: Mapping, final: bool) -> Reader:
    lines, form = chunk.head(HEAD_LINES), mapping.format
    if form == "influx" or (form is None and is_line_protocol(lines, plainly=True)):
        return _line_protocol(mapping)
    if form in (None, "json"):
        start = chunk.data[:4096].lstrip()
        if re.match(rb"\[[\s\[]*\{|\{\s*\n|\{.*\[ *\n", start):
            return JsonDocument(mapping)
        probes = (from_json(line) for line in lines[-1:] + lines[1:2])
        first = from_json(start.partition(b"\n")[0])
        is_alone = chunk.count == 1 and chunk.then is Then.END
        if is_alone and re.match(rb'\{\s*"', start) and from_json(chunk.data) is UNDECODABLE:
            return JsonDocument(mapping)  # which says that it is broken
        if form or isinstance(first, list) or any(isinstance(each, dict) for each in probes):
            return JsonLines(mapping)
    if form in ("jsonl", "pairs"):
        return JsonLines(mapping) if form == "jsonl" else Pairs(mapping)
    try:
        layout = find_layout(lines, chunk.after, mapping, final=final)
        return Delimited(mapping, layout, chunk.after)
    except FeedError:
        # Numbers under some other heading must not be taken for the input.
        is_bare = mapping.bare == BARE or any(type(from_json(n)) in (int, float) for n in lines[:1])
        kinds = (dict, int, float) if is_bare and mapping.columns == (mapping.bare,) else (dict,)
        if form is None and any(type(from_json(line)) in kinds for line in lines):
            return JsonLines(mapping)
        if form is None and has_pairs(lines, mapping):
            return Pairs(mapping)
        if form is None and is_line_protocol(lines):
            return _line_protocol(mapping)
        raise


def _line_protocol(mapping: Mapping) -> Reader:
    from livefitd.feeds.influx.points import LineProtocol  # numba is slow to import

    return LineProtocol(mapping)

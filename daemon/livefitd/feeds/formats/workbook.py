"""Opens an .xlsx workbook, and picks the sheet to read."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from livefit.errors import shown
from livefit.frames.series import listed
from livefitd.feeds.formats.chunks import Chunk, Then
from livefitd.feeds.formats.headings import closest
from livefitd.feeds.formats.layout import HEAD_LINES, find_layout
from livefitd.feeds.formats.sheets import as_text
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import FeedError

UNPACKED_BYTES = 1 << 30
CELLS = 30_000_000
"""Calamine takes 32 bytes for each cell between a sheet's corners, even an empty one."""
_BLOCK_BYTES = 4 << 20
_FILLED_CELL = r"""\sr=["'][A-Za-z]+\d+["'][^>/]*>"""
_FAR_CELL = r"""r=["'](?:[A-Za-z]{2,}\d|[A-Za-z]\d{7})"""
"""With none beyond column Z or row 999,999, a sheet is within `CELLS`."""
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def sheet_text(path: Path, mapping: Mapping) -> tuple[str, bytes]:
    """The name of the sheet that has the columns, and its cells. `mapping` is for the text."""
    try:
        _check_archive(path)
        # By its path, calamine would go by the file's extension.
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
            return _choose(book, mapping)
    except _DAMAGE as error:
        raise FeedError(f"the workbook is damaged, or is not one: {error}") from None


def _choose(book: CalamineWorkbook, mapping: Mapping) -> tuple[str, bytes]:
    found, complaints = {}, {}
    for name in _candidates(book, mapping.sheet):
        text = as_text(book.get_sheet_by_name(name, load_merged_cells=False), mapping.decimal)
        try:
            layout = find_layout(Chunk(text, 0, Then.END).head(HEAD_LINES), 0, mapping, final=True)
        except FeedError as error:
            complaints[name] = f"in the sheet {shown(name)}, {error}"
        else:
            found[name] = text, layout.has_rows
    # A template has the header and nothing below it.
    names = [name for name, (_, has_rows) in found.items() if has_rows] or list(found)[:1]
    if len(names) > 1:
        raise FeedError(
            f"several sheets have these columns: {listed(names)}; choose one with --sheet"
        )
    if not names:
        first = next(iter(complaints.values()), "the workbook shows no sheet; give --sheet")
        others = f"no sheet of {listed(list(complaints))} has these columns (see --sheet); "
        raise FeedError(others * (len(complaints) > 1) + first)
    return names[0], found[names[0]][0]


def _candidates(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = tuple(sheet.name for sheet in sheets)
    if not (places := closest(wanted, names)):
        raise FeedError(f"--sheet {shown(wanted)} is not in the workbook, only {listed(names)}")
    return [names[at] for at in places]


def _check_archive(path: Path) -> None:
    """Calamine ends the process if it runs out of memory, so it must not meet a huge sheet."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        if not any(re.fullmatch(r"(?i)xl[/\\]workbook\.xml", part.filename) for part in parts):
            raise FeedError(
                "this is a zip archive but no .xlsx workbook; unpack it, or save it as .xlsx or CSV"
            )
        if sum(part.file_size for part in parts) > UNPACKED_BYTES:
            raise FeedError(
                f"the workbook unpacks to more than {UNPACKED_BYTES >> 30} GB; save it as CSV"
            )
        for part in parts:
            if any(block.str.contains(_FAR_CELL).item() for block in _blocks(archive, part)):
                _check_extent(_blocks(archive, part))


def _blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[pl.Series]:
    """A part's text, in blocks that overlap by more than a tag."""
    with archive.open(part) as stream:
        data = b""
        while more := stream.read(_BLOCK_BYTES):
            data = data[-200:] + more
            yield pl.Series([data.decode("latin-1")])


def _check_extent(blocks: Iterator[pl.Series]) -> None:
    """The extent that a sheet declares is often wrong, so its cells are looked at."""
    height, width = 0.0, 0
    for block in blocks:
        cells = block.str.extract_all(_FILLED_CELL)[0]
        height = max(height, cells.str.extract(r"(\d+)").cast(pl.Float64).max() or 0)
        for letters in cells.str.extract("""["']([A-Za-z]{1,7})""").str.to_uppercase().unique():
            places = (26**at * (ord(each) - 64) for at, each in enumerate(reversed(letters)))
            width = max(width, sum(places))
        if height * width > CELLS:
            raise FeedError(
                f"a sheet spans {height:,.0f} rows and {width:,} columns, which is more than "
                f"{CELLS:,} cells; delete any stray cell, or save it as CSV"
            )

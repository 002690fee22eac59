"""Makes workbooks for the tests."""

import datetime
import io
import zipfile

import xlsxwriter

FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "dd/mm/yy",
    datetime.time: "hh:mm",
    datetime.timedelta: "[h]:mm:ss",
}


def workbook(**sheets):
    """Each sheet is a list of rows. Text that starts with # is an error's cell."""
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        formats = {kind: book.add_format({"num_format": text}) for kind, text in FORMATS.items()}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name == "hidden":
                sheet.hide()
            for at, row in enumerate(rows):
                for column, cell in enumerate(row):
                    if str(cell).startswith("#"):
                        sheet.write_formula(at, column, "=1/0", None, cell)
                    else:
                        sheet.write(at, column, cell, formats.get(type(cell)))
    return file.getvalue()


def edited(book, old, new):
    """The workbook with a change to the XML of its parts."""
    with (
        zipfile.ZipFile(io.BytesIO(book)) as source,
        zipfile.ZipFile(file := io.BytesIO(), "w") as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()

"""Text that a spreadsheet would run. An apostrophe keeps it text, and `feed` takes that off."""

import re

FORMULA = r"^(\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"
SIGNED_NUMBER = r"^ *[-+][.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)? *$"


def as_text(cell: str) -> str:
    return f"'{cell}" if re.match(FORMULA, cell) and not re.fullmatch(SIGNED_NUMBER, cell) else cell

"""Finds the column that a user means among the names that a source has."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from livefit.errors import shown
from livefit.frames.series import LISTED_NAMES
from livefitd.feeds.mapping import position
from livefitd.feeds.raw import FeedError
from livefitd.feeds.values.numbers import is_unit


def folded(name: str) -> str:
    """A name without differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().strip("\ufeff\"' ").split())


def squeezed(name: str) -> str:
    """`folded`, less what joins words or opens a comment. Signs and points tell names apart."""
    return re.sub(r"[\s_\"']|(?<=[^\W\d])-(?=[^\W\d])|^[#%/;]+|:$", "", folded(name))


def _without_units(name: str) -> list[str]:
    """Each start of the name that a unit follows, as in "Temp, °C (S/N 12)" or "Temp °C"."""
    name = unicodedata.normalize("NFKC", name).strip()
    starts = [found.start() for found in re.finditer(r"[,(\[]|\s/", name)]
    for found in re.finditer(r"\s|(?=[°%])", name):
        rest = name[found.end() :]
        if is_unit(rest) and not re.fullmatch("[A-Za-z]", rest):  # Phase A is no current
            starts.append(found.start())
    return [squeezed(name[:at]) for at in starts]


_LIKENESSES: tuple[Callable[[str, str], bool], ...] = (
    lambda wanted, name: wanted == name.strip(),
    lambda wanted, name: folded(wanted) == folded(name),
    lambda wanted, name: squeezed(wanted) == squeezed(name) != "",
    lambda wanted, name: squeezed(wanted) in _without_units(name),
)


@lru_cache(maxsize=4096)
def closest(wanted: str, names: tuple[str, ...]) -> tuple[int, ...]:
    """The indexes of the names that are most like `wanted`, if any is like it."""
    for alike in _LIKENESSES:
        if found := tuple(at for at, name in enumerate(names) if alike(wanted, name)):
            return found
    return ()


def place_of(wanted: str, names: tuple[str, ...]) -> int | None:
    """The index of a column that is given by name or position."""
    if wanted not in names and (at := position(wanted)) is not None:
        return at
    found = closest(wanted, names)
    if len(found) > 1:
        choices = " or ".join(f"@{at + 1} for {shown(names[at])}" for at in found[:LISTED_NAMES])
        raise FeedError(f"{shown(wanted)} could be more than one column; write {choices}")
    return found[0] if found else None

"""Streams' names as people read, search and sort them."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from livefit.results.display import printable
from livefit.values.names import matcher

# Persian and emoji need joiners, but between ASCII letters they would only hide a difference.
_HARMLESS = re.compile(
    r"([\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]|(?<=[^\0-\x7f])[\u200c\u200d](?=[^\0-\x7f]))"
)


class Directory(NamedTuple):
    ranks: dict[str, int]
    """Each name's place in natural order."""
    folded: dict[str, str]

    def found(self, search: str) -> list[str]:
        """Those that hold the text, or match it if it is a pattern."""
        wanted = _folded(search)
        matches = matcher(wanted if "*" in wanted else f"*{wanted}*")
        return [name for name, folded in self.folded.items() if matches(folded)]


@lru_cache(maxsize=2)  # every stream, and those of one search
def directory_of(names: frozenset[str]) -> Directory:
    folded = {name: _folded(name) for name in names}
    ordered = sorted(names, key=lambda name: (_natural(folded[name]), name))
    return Directory({name: rank for rank, name in enumerate(ordered)}, folded)


def legible(text: str) -> str:
    """Like `printable`, but every kind of space stays. The page marks the unusual ones."""
    parts = _HARMLESS.split(text)
    return "".join(part if at % 2 else printable(part) for at, part in enumerate(parts))


def _folded(text: str) -> str:
    """The dot that folding leaves of a Turkish İ goes too."""
    compatible = unicodedata.normalize("NFKC", text)
    return " ".join(
        unicodedata.normalize("NFKC", compatible.casefold()).replace("i\u0307", "i").split()
    )


def _natural(text: str) -> list[str | int]:
    """Texts and numbers alternate, so that any two of these compare."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", text))]

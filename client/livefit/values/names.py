"""Names of streams and inputs: their rules, and many of them as one run of bytes."""

import fnmatch
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from livefit.errors import BadRequest, over_limit, shown
from livefit.values import limits

Inputs = tuple[str, ...]
TREND: Inputs = ()
PLAIN: Inputs = ("x",)

SEPARATOR = "*"
"""No stream's name holds it."""


class JoinedNames(Sequence[str]):
    """Names as the wire carries them. They are split, and checked, only if one is looked at."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(SEPARATOR))) + 1
        if self._count > limits.MESSAGE_VALUES:
            raise over_limit("the number of stream names", limits.MESSAGE_VALUES)

    @cached_property
    def _names(self) -> list[str]:
        return checked_names(self.data.decode(errors="surrogateescape").split(SEPARATOR))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: Any) -> Any:
        return self._names[at]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> Callable[[str], object]:
    """Only `*` is special. fnmatch's translation never backtracks badly."""
    return re.compile(fnmatch.translate(re.sub(r"([?\[])", r"[\1]", pattern))).match


def join_names(names: Sequence[str]) -> bytes:
    return SEPARATOR.join(names).encode()


def checked_names(names: list[Any]) -> list[str]:
    if not _plainly_valid(names):
        for name in names:
            check_stream_name(name)
    return names


def _plainly_valid(names: list[Any]) -> bool:
    """A check of many names that runs no Python for each."""
    try:
        joined = np.frombuffer(b"*" + join_names(names) + b"*", np.uint8)
    except (TypeError, UnicodeError):
        return False
    lengths = np.diff(np.flatnonzero(joined == ord(SEPARATOR))) - 1
    return (
        len(lengths) == len(names) and 0 < lengths.min() <= lengths.max() <= limits.NAME_CHARACTERS
    )


@lru_cache(maxsize=1024)
def checked_inputs(names: Inputs) -> Inputs:
    if not names:
        raise BadRequest("x holds no inputs; leave it out for a trend against time")
    if len(names) > limits.TERMS:
        raise over_limit(f"the number of inputs, {len(names)},", limits.TERMS)
    for name in names:
        check_text(name, "an input's name")
        power = re.fullmatch(r"(.*)\^\d+", name, re.DOTALL)
        if name == "intercept" or (power and power[1] in names) or names.count(name) > 1:
            raise BadRequest(f"the input {shown(name)} has the name of another term; rename it")
    return PLAIN if names == PLAIN else names


def inputs_text(inputs: Inputs) -> str:
    return ", ".join(map(repr, inputs)) or "time alone (a trend)"


def check_text(text: object, what: str) -> str:
    if not isinstance(text, str) or not text:
        raise BadRequest(f"{what} must be text that is not empty, not {shown(text)}")
    if len(text) > limits.NAME_CHARACTERS:
        raise over_limit(f"the length of {what}, {len(text):,},", limits.NAME_CHARACTERS)
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise BadRequest(f"{what} is not valid Unicode: {shown(text)}")
    return text


def check_stream_name(name: object) -> str:
    text = check_text(name, "a stream's name")
    if "*" in text:
        raise BadRequest(f"a stream's name cannot hold '*', which is for patterns: {shown(name)}")
    return text

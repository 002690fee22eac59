"""Random and damaged line protocol, beside a slow reading of it that shares no code."""

import math
import random
import re

from livefitd.feeds.influx.points import LineProtocol
from livefitd.feeds.mapping import Mapping

_NAME = r"(?:\\[^\n]|\\(?=\n)|[^\\, =\n])+"
_FLOAT = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_VALUE = rf'-?\d+i|\d+u|{_FLOAT}|"(?:\\[^\0]|[^"\\\0])*"|true|True|TRUE|false|False|FALSE|[tTfF]'
_BLANK = r"[ \t\r\0]"
_KEY = r"(?:\\[^\n]|[^\\ =\n])+"
_POINT = re.compile(
    rf"((?:\\[^\n]|[^\\ \n])+) {_BLANK}*+"
    rf"({_KEY}=(?:{_VALUE})(?:,{_KEY}=(?:{_VALUE}))*)(?:{_BLANK}+(-?\d+))?{_BLANK}*\n",
    re.ASCII,
)
_SERIES = re.compile(rf"((?:\\.|[^\\, ])+)((?:,{_NAME}={_NAME})*)")
_PIECES = [*'\\\\  ,,==""\n#\t\r-.e0912iutfTé水', "\\ ", "true", "1e400", "9" * 19]
_VALUES = [
    "1",
    "-0",
    "1.",
    ".5",
    "1e-320",
    "-1E+5",
    "t",
    "FALSE",
    "True",
    '""',
    '"a \\"b\\",\nc=\\\\"',
]
_VALUES += [f"{n}i" for n in (2**53, 2**53 + 1, -(2**63), 2**63 - 1, 2**63)]
_VALUES += [f"{n}u" for n in (0, 2**63, 2**64 - 1, 2**64)]


def _name(rng):
    return "".join(
        rng.choices(
            ["a", "b", "a_long_name", "é", "\\ ", "\\,", "\\=", "\\\\", "\\x", '"'],
            k=rng.randint(1, 2),
        )
    )


def _value(rng):
    digits = f"{rng.uniform(-1, 1) * 10 ** rng.randint(-3, 16):.{rng.randint(0, 18)}f}"
    return rng.choice(
        [digits, repr(rng.gauss(0, 1e9)), f"{rng.randint(-99, 99)}i", rng.choice(_VALUES)]
    )


def _line(rng):
    tags = "".join(f",{_name(rng)}={_name(rng)}" for _ in range(rng.randint(0, 2)))
    fields = ",".join(f"{_name(rng)}={_value(rng)}" for _ in range(rng.randint(1, 3)))
    line = f"{_name(rng)}{tags} {fields}" + rng.choice(["", f" {rng.randint(-(2**63), 2**63)}"])
    while rng.random() < 0.35:
        at = rng.randrange(len(line) + 1)
        line = line[:at] + rng.choice(["", *_PIECES]) + line[at + rng.randint(0, 2) :]
    return line


def _plain(name):
    return re.sub(r"\\([\\, =])", r"\1", name)


def _typed(text):
    if text[0] == '"':
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])
    if text[0] in "tTfF":
        return text[0] in "tT"
    number = int(text[:-1]) if text[-1] in "iu" else float(text)
    lowest, beyond = {"i": (-(2**63), 2**63), "u": (0, 2**64)}.get(text[-1], (-1.8e308, math.inf))
    if not lowest <= number < beyond or math.isinf(number):
        raise ValueError
    return number


def slow_points(text):
    """For each line that starts a point: its number, and the point or None."""
    at = 0
    while at < len(text):
        start, number = re.compile(f"{_BLANK}*").match(text, at).end(), text.count("\n", 0, at) + 1
        found, at = _POINT.match(text, start), text.index("\n", start) + 1
        if text[start] in "#\n":
            continue
        try:
            pairs = re.findall(f"({_KEY})=({_VALUE})(?:,|$)", found[2], re.ASCII)
            fields, stamp = {k: _typed(v) for k, v in pairs}, found[3] and int(found[3])
            if abs(stamp or 0) >= 2**63:
                raise ValueError
            at, series = found.end(), _SERIES.fullmatch(found[1])
            pairs = re.findall(f",({_NAME})=({_NAME})", series[2])
            tags = {_plain(key): _plain(value) for key, value in pairs}
            if len(tags) < len(pairs) or not all(re.fullmatch(_NAME, key) for key in fields):
                raise ValueError
        except (TypeError, ValueError):
            yield number, None
        else:
            yield number, (_plain(series[1]), sorted(tags.items()), fields, stamp)


def fuzz_lines(count, seed=0):
    """Returns how many points were sound and how many malformed."""
    rng, reader, counts = random.Random(seed), LineProtocol(Mapping(is_automatic=True)), [0, 0]
    for _ in range(count // 10):
        text = "".join(_line(rng) + "\n" for _ in range(10))
        expected, lines = [], dict(slow_points(text))
        for number, point in lines.items():
            counts[point is None] += 1
            measurement, tags, fields, stamp = point or (None, (), {}, None)
            numbers = [(_plain(k), v) for k, v in fields.items() if type(v) in (int, float)]
            start = [measurement, *(value for _, value in tags)]
            expected += [
                (number, "/".join([*start, key]), float(value), stamp) for key, value in numbers
            ] + [(number, None, None, None)] * (point is None)
        rows = reader.rows(text.encode())
        names = [rows.names.keys[at][0] for at in rows.names.of_row]
        columns = rows.lines.tolist(), names, rows.cells["value"], rows.stamps.tolist(), rows.faults
        found = [
            (line, name, None if fault else value, None if not name or stamp == -(2**63) else stamp)
            for line, name, value, stamp, fault in zip(*columns, strict=True)
        ]
        assert found == expected, (text, [each for each in found if each not in expected])
    return counts

"""What the --time columns say together, and what their heading says about them."""

import re

import polars as pl

from livefitd.feeds.raw import trimmed

CLOCK_ALONE = r"(?i)^\d+:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?$"
_DATE_AND_HOUR = r"^(?:(\d{4})(\d\d)(\d\d)|(\d{4}) (\d\d?) (\d\d?)) (\d\d?)$"
_ENDING_UNIT = re.compile(
    r"(?:^|[ _.,/(\[-])(?:(?P<s>s|secs?|seconds?)|(?P<ms>ms|msecs?|millis|milliseconds?)"
    r"|(?P<us>[u\u03bc]s|usecs?|micros|microseconds?)|(?P<ns>ns|nsecs?|nanos|nanoseconds?))"
    r"[()\] ]*$"
)


def joined(parts: list[pl.Series], *, as_given: bool) -> pl.Series:
    """The columns as one text. Unless `as_given`, it is a date and then a clock's reading."""
    texts = [trimmed(part).replace("", None) for part in parts]
    if not as_given and texts[0].head(100).str.contains(CLOCK_ALONE).any():
        texts = [*texts[1:], texts[0]]
    text = pl.concat_str([pl.lit(part) for part in texts], separator=" ")
    # Where some have three or four digits, 5 is five past midnight and not an hour.
    if not as_given and (texts[-1].str.len_bytes() <= 2).all():
        text = text.str.replace(_DATE_AND_HOUR, "${1}${4}-${2}${5}-${3}${6} ${7}:00")
    return pl.select(text).to_series()


def stated_unit(heading: str) -> str | None:
    """The unit that ends a heading such as `Time (ms)`, `time_s`, `uptimeMs` or `millis`."""
    words = re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])", " ", heading).casefold()
    if re.search(r"\bdate", words):  # date_us is an American date
        return None
    return found.lastgroup if (found := _ENDING_UNIT.search(words)) else None

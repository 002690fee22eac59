"""The states that the page shows. They are those of `check`, whatever span the page has."""

from collections.abc import Iterator
from typing import Any

from livefit import Client
from livefit.results.display import printable

Verdict = dict[str, Any]


def verdict_of(client: Client, stream: str) -> Verdict | None:
    """None if the stream has just been dropped."""
    for row in client.check(stream):
        return {
            "state": row["state"],
            "reason": printable(row["reason"]),
            "limited": row["limited"],
        }
    return None


def verdicts_of(client: Client, streams: list[str]) -> Iterator[Verdict | None]:
    """Asked one by one, so that a page costs the same in a fleet of any size."""
    unlimited: dict[str, Verdict] = {}  # by settings, which alone decide that there are no limits
    for stream, settings in zip(streams, map(repr, client.settings_of(streams)), strict=True):
        verdict = unlimited.get(settings) or verdict_of(client, stream)
        if verdict and not verdict["limited"]:
            unlimited[settings] = verdict
        yield verdict

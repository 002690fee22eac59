"""The states that the page shows. They are those of `check`, whatever span the page has."""

from typing import Any

from livefit import Client
from livefit.results.display import printable

Verdict = dict[str, Any]


def verdicts_of(client: Client, streams: list[str]) -> list[Verdict | None]:
    """None for a stream that has just been dropped."""
    found = {
        row["stream"]: {
            "state": row["state"],
            "reason": printable(row["reason"]),
            "limited": row["limited"],
        }
        for row in client.check(streams)
    }
    return list(map(found.get, streams))

"""What Spark's driver says to the daemon.

A job's states may need several messages. They go in order of name, each with a cursor that holds
the job and the last name merged, so a second attempt goes on where the first stopped, however
differently its rows are partitioned.
"""

import logging
from collections import Counter

import msgpack

from livefit import Client, Receipt
from livefit.calls import Cursor
from livefit.errors import Error, Refused, from_wire, shown
from livefit.frames.mapping import UNNAMED_MESSAGE
from livefit.values import limits
from livefitd.engine.settings import Settings
from livefitd.engine.state import header_of
from livefitd.feeds.spark.folding import FAILED, UNNAMED, Folded, Folding, groups_of
from livefitd.stats.screen import REASONS
from livefitd.streams.exchange import NO_SOURCE, Part, encode
from livefitd.streams.settings import parse_settings, settings_in

log = logging.getLogger("livefit")

_MESSAGE_BYTES = 64 << 20
_LARGEST_STATE_BYTES = limits.MESSAGE_BYTES - (1 << 20)


class Progress:
    """How far the job under a cursor's key has come."""

    def __init__(self, client: Client, key: str, job: bytes) -> None:
        self._key, self._job, self._value = key, job, client.cursor(key).value
        stored_job, last_name, finished = (
            msgpack.unpackb(self._value) if self._value else (None, "", False)
        )
        self.stored_job: bytes | None = stored_job
        self.last_name: str = last_name if stored_job == job else ""
        self.finished: bool = finished and stored_job == job

    def step(self, last_name: str, finished: bool) -> Cursor:
        expected, self._value = self._value, msgpack.packb([self._job, last_name, finished])
        return Cursor(self._key, expected, self._value)


def settings_of(client: Client, names: list[str]) -> dict[str, Settings]:
    """Equal settings are one object, which keeps what is sent to the executors small."""
    parsed: dict[str, Settings] = {}
    settings = {}
    for name, given in zip(names, client.settings_of(names), strict=True):
        if (text := repr(given)) not in parsed:
            parsed[text] = settings_in(parse_settings(given))
        settings[name] = parsed[text]
    return settings


def deliver(
    client: Client, folding: Folding, folded: list[Folded], progress: Progress | None
) -> Receipt:
    """Merge the states that an earlier attempt has not."""
    mapping = folding.mapping
    for row in folded:
        _check(row)
    unnamed = sum(row.samples for row in folded if row.name == UNNAMED)
    streams = sorted(row for row in folded if row.name != UNNAMED)
    due = [row for row in streams if not progress or row.name > progress.last_name]
    for group in groups_of(due, Folded.size_bytes, _MESSAGE_BYTES):
        parts = [
            Part(name, mapping.inputs, NO_SOURCE, state, formula=folding.settings[name].formula)
            for name, _, state in group
        ]
        cursor = progress.step(group[-1].name, group[-1] is due[-1]) if progress else None
        try:
            client.merge(encode(parts), cursor=cursor)
        except Error as error:
            if group[0] is not streams[0]:
                error.add_note(f"The streams before {shown(group[0].name)} have their samples.")
            raise
    reasons = _count_skips(due)
    if unnamed:
        log.warning("livefit skipped a sample of %r: %s", mapping.stream, UNNAMED_MESSAGE)
        reasons["missing"] += unnamed
    given = sum(row.samples for row in due)
    repeated = sum(row.samples for row in streams) - given
    return Receipt(given + unnamed - reasons.total(), reasons.total(), dict(reasons), repeated)


def _check(row: Folded) -> None:
    if row.name == FAILED:
        raise from_wire(msgpack.unpackb(row.state))
    if len(row.state) > _LARGEST_STATE_BYTES:
        raise Refused(
            f"the state of {shown(row.name)}, {len(row.state):,} bytes, is over the limit of one "
            f"message, {_LARGEST_STATE_BYTES:,}; lower its keep, or add the frame in parts",
            "limit",
        )


def _count_skips(streams: list[Folded]) -> Counter[str]:
    """The skipped samples by reason. The first stream with each reason is logged."""
    reasons: Counter[str] = Counter()
    for row in streams:
        counts = header_of(row.state).skipped.tolist()
        for (reason, message), count in zip(REASONS.items(), counts, strict=True):
            if count:
                if not reasons[reason]:
                    log.warning("livefit skipped a sample of %r: %s", row.name, message)
                reasons[reason] += count
    return reasons

"""The feed's side: stores the posts that wait, and says what became of each."""

import logging
import queue
import re
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from threading import Event
from typing import Self

import polars as pl

from livefit.errors import BadRequest, shown
from livefitd.feeds.feeder import Feeder
from livefitd.feeds.influx.points import LineProtocol
from livefitd.feeds.listening.app import WriteApi
from livefitd.feeds.listening.bodies import packet_of, rows_of
from livefitd.feeds.listening.gate import Gate
from livefitd.feeds.listening.posts import Outcome, Post, Result
from livefitd.feeds.raw import Fault, FeedError
from livefitd.feeds.samples import Converter, Samples
from livefitd.feeds.sources.packets import LINES, POLL_SECONDS, Packet
from livefitd.feeds.tally import Tally
from livefitd.views.serving import serving

log = logging.getLogger("livefitd.feeds")

_GLANCE_SECONDS, _OVERLAP_SECONDS = 0.0003, 0.05
_STOPPED = Outcome(Result.UNAVAILABLE, "the feed has stopped")
_MALFORMED = Fault.MALFORMED.name.lower()
_NO_READING = {Fault.MISSING.name.lower(), Fault.INVALID.name.lower()}
_STAMPED = re.compile(rb" -?\d+\s?$")
_RETRY_SECONDS = 3600
_REMEMBERED_LINES = 1_000_000


class Intake:
    def __init__(self, converter: Converter) -> None:
        self._converter, self._retries = converter, _Retries()
        self._waiting: queue.Queue[Post] = queue.Queue()  # a SimpleQueue can miss its timeout
        self._unanswered: set[Future[Outcome]] = set()
        self._lines, self._is_closed = LineProtocol(converter.mapping), False

    @contextmanager
    def listening(self, gate: Gate, patience: float) -> Iterator["Intake"]:
        api = WriteApi(gate, self._accept, patience)
        with serving(api, gate.port, gate.host, gate.tls, "port") as url:
            log.info("listening on %s", url)
            try:
                yield self
            finally:
                self._is_closed = True
                while self._take(0):
                    pass
                for outcome in list(self._unanswered):
                    outcome.set_result(_STOPPED)

    def _accept(self, post: Post) -> None:
        """Queues a post. It runs in the HTTP server's thread."""
        if self._is_closed:
            post.outcome.set_result(_STOPPED)
        else:
            self._waiting.put(post)

    def feed(self, feeder: Feeder, stop: Event) -> None:
        """With several senders, the next post is read during the commit of those before it."""
        sent: deque[tuple[Post, _Account]] = deque()
        crowded_until = 0.0
        while not stop.is_set() or sent:
            is_slow = bool(sent) and time.monotonic() > sent[0][1].since + _OVERLAP_SECONDS
            if not is_slow and (post := self._take(_GLANCE_SECONDS if sent else POLL_SECONDS)):
                sent.append((post, self._send(post, feeder)))
            if len(sent) + self._waiting.qsize() > 1:
                crowded_until = time.monotonic() + _OVERLAP_SECONDS
            if sent and (is_slow or stop.is_set() or time.monotonic() > crowded_until):
                feeder.settle(patient_until=stop)
            elif sent:
                feeder.hurry(0)
            while sent and not feeder.awaits(sent[0][1].tally):
                post, account = sent.popleft()
                post.outcome.set_result(account.outcome())

    def preview(self, stop: Event) -> Iterator[Samples]:
        """A dry run stores nothing, so it tells each sender to come again."""
        mapping = self._converter.mapping
        while not stop.is_set():
            if post := self._take(POLL_SECONDS):
                post.outcome.set_result(Outcome(Result.UNAVAILABLE, "this feed is a dry run"))
                yield self._converter.convert(
                    rows_of(packet_of(post, mapping), post.precision, self._lines)
                )

    def _take(self, seconds: float) -> Post | None:
        """The next post whose sender still waits."""
        with suppress(queue.Empty):
            while not (
                post := self._waiting.get(timeout=seconds)
            ).outcome.set_running_or_notify_cancel():
                pass
            self._unanswered.add(post.outcome)
            post.outcome.add_done_callback(self._unanswered.discard)
            return post
        return None

    def _send(self, post: Post, feeder: Feeder) -> "_Account":
        mapping = self._converter.mapping
        account = _Account(packet := self._retries.without_repeats(post, packet_of(post, mapping)))
        if not packet.payload or packet.payload.isspace():
            return account
        rows = rows_of(packet, post.precision, self._lines)
        account.samples = len(rows.lines) * len(mapping.y)
        broken = rows.lines[rows.faults == Fault.MALFORMED][:1].tolist()
        if post.is_atomic and broken:
            problem = "InfluxDB 2's API refuses a whole request for one malformed line"
            return account.refused(feeder.tally, _MALFORMED, broken, problem)
        try:
            feeder.send(self._converter.convert(rows), witness=account.tally)
        except (FeedError, BadRequest) as error:  # one sender's mistake must not end the feed
            return account.refused(feeder.tally, "refused", [], str(error))
        has_stamps = isinstance(rows.stamps, pl.Series) and not rows.stamps.has_nulls()
        if packet.record is LINES or mapping.time or has_stamps:
            self._retries.note(post, packet)
        return account


class _Account:
    """What became of the samples of one post."""

    def __init__(self, packet: Packet) -> None:
        self._packet, self.tally = packet, Tally()
        self.samples, self.since = 0, time.monotonic()

    def refused(self, total: Tally, reason: str, lines: list[int], message: str) -> Self:
        for tally in (total, self.tally):
            tally.skip(reason, self.samples, lines, message)
        return self

    def outcome(self) -> Outcome:
        skips, dropped = self.tally.skips, self.tally.skipped
        has_lines = self._packet.record is LINES
        # A sensor with no reading is no mistake. JSON with no reading at all probably is one.
        if has_lines or dropped < self.samples:
            skips = {reason: lines for reason, lines in skips.items() if reason not in _NO_READING}
        if not skips:
            return Outcome(Result.STORED)
        start = "" if dropped == self.samples else "partial write: "
        if not (malformed := skips.get(_MALFORMED)):
            first = next(iter(skips.values()))
            place = f"{'line' if has_lines else 'record'} {first.lines[0]}: " if first.lines else ""
            return Outcome(Result.SKIPPED, f"{start}{place}{first.message} dropped={dropped}")
        if not has_lines:
            return Outcome(Result.MALFORMED, "unable to parse the body as JSON")
        number = malformed.lines[0]
        line = self._packet.payload.split(b"\n", number)[number - 1].decode(errors="replace")
        problem = f"unable to parse {shown(line)}: line {number} is not line protocol"
        return Outcome(Result.MALFORMED, f"{start}{problem} dropped={dropped}")


class _Retries:
    """Leaves out of later posts the points of one that was stored unknown to its sender.

    InfluxDB overwrites a point that comes again, so senders retry freely. A sum would not.
    """

    def __init__(self) -> None:
        self._open: list[tuple[Post, Packet]] = []
        self._stored: dict[tuple[str, bytes], None] = {}
        self._expiry = 0.0

    def note(self, post: Post, packet: Packet) -> None:
        self._open.append((post, packet))

    def without_repeats(self, post: Post, packet: Packet) -> Packet:
        self._remember_abandoned()
        if not self._stored:
            return packet
        parts = packet.payload.split(b"\n") if packet.record is LINES else [packet.payload]
        fresh = (b"" if (post.topic, part) in self._stored else part for part in parts)
        return packet._replace(payload=b"\n".join(fresh))

    def _remember_abandoned(self) -> None:
        if time.monotonic() > self._expiry or len(self._stored) > _REMEMBERED_LINES:
            self._stored.clear()
        abandoned = [each for each in self._open if each[0].is_abandoned]
        self._open = [(p, k) for p, k in self._open if not (p.is_abandoned or p.outcome.done())]
        for post, packet in abandoned:
            # Without a time, the same text may as well be a new reading.
            if packet.record is LINES:
                parts = list(filter(_STAMPED.search, packet.payload.split(b"\n")))
            else:
                parts = [packet.payload]
            self._stored.update(dict.fromkeys((post.topic, part) for part in parts))
            self._expiry = time.monotonic() + _RETRY_SECONDS

"""Receives from an MQTT broker, in a session that outlives this process.

A message is acknowledged only once the daemon has it on disk, and the broker delivers again what
was not. The socket is read in the feed's own thread: a second one would fight it for the GIL at
every system call.
"""

import hashlib
import logging
import select
import socket
import time
from collections.abc import Generator
from contextlib import suppress
from threading import Event
from typing import Any

from livefit.errors import shown
from livefit.values.times import MISSING
from livefitd.feeds.broker import ANSWER_SECONDS, Broker, properties
from livefitd.feeds.raw import FeedError
from livefitd.feeds.sources.mqtt_flow import Acknowledger, Copies, Lateness, filters_for
from livefitd.feeds.sources.pace import UNPACED, Pace
from livefitd.feeds.sources.packets import AT_ONCE, POLL_SECONDS, Packet, from_text

log = logging.getLogger("livefitd.feeds")

_WINDOW = 60_000
"""How many messages an MQTT 5 broker may send unacknowledged. Its queue behind them is short."""
_FOR_EVER = 2**32 - 1
_GATHER_SECONDS, _QUIET_SECONDS = 0.05, 0.002
_BATCH_BYTES = 16 << 20
_LONGEST_RETRY_SECONDS = 10
_UNUSED_TOPIC = "livefit/none"


def session_name(*identity: object) -> str:
    """A client id that one command always gets on one machine, within MQTT's 23 characters."""
    digest = hashlib.sha256(repr((socket.gethostname(), identity)).encode())
    return "livefit" + digest.hexdigest()[:16]


class Subscription:
    """With no `session`, the broker forgets this client when it leaves.

    A session that `is_named` by the user may hold subscriptions from other commands.
    """

    def __init__(
        self, broker: Broker, session: str | None, timed: bool, is_named: bool = False
    ) -> None:
        self._broker, self._session, self._timed, self._is_named = broker, session, timed, is_named
        self._resumed = self._subscribed = self._was_accepted = False
        self._failure: FeedError | None = None
        self._packets: list[Packet] = []
        self._ids: list[tuple[int, int]] = []
        self._bytes = self._fence = 0
        self._copies, self._foreign = Copies(), set[str]()
        self._lateness = Lateness(self._ask_for_fence)

    def receive(self, stop: Event, pace: Pace = UNPACED) -> Generator[list[Packet], None, None]:
        self._acks = acks = Acknowledger(lambda mid, qos: self._client.ack(mid, qos), pace)
        self._open()
        try:
            while not stop.is_set():
                if self._client.socket() is None:
                    self._reopen(stop, pace)
                self._gather()
                packets, ids = self._packets, self._ids
                self._packets, self._ids, self._bytes = [], [], 0
                if packets:
                    yield packets
                acks.add(ids)
                self._lateness.turn(acks)
            acks.settle()
            self._await_fence()  # closing with unread messages would discard the acknowledgements
        finally:
            self._client.on_disconnect = None
            self._client.disconnect()

    def _open(self) -> None:
        """Connects, with MQTT 5 if the broker has it."""
        for is_5 in (True, False):
            self._is_5 = is_5
            self._client = client = self._broker.client(self._session, is_5=is_5)
            client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
            client.on_message, client.on_disconnect = self._on_message, self._on_disconnect
            client.on_unsubscribe = self._on_unsubscribe
            expiry = _FOR_EVER if self._session else 0
            wishes = properties("CONNECT", ReceiveMaximum=_WINDOW, SessionExpiryInterval=expiry)
            options = {"clean_start": not self._session, "properties": wishes}
            self._broker.connect(client, **(options if is_5 else {}))
            due = time.monotonic() + ANSWER_SECONDS
            while client.socket() and not client.is_connected() and time.monotonic() < due:
                client.loop(POLL_SECONDS)
            if self._failure or client.is_connected():
                return
            if client.socket():
                raise self._broker.silence()
        raise self._broker.hang_up()

    def _reopen(self, stop: Event, pace: Pace) -> None:
        pause = 1
        while not stop.wait(pause):
            pace.poll()
            with suppress(OSError):
                self._client.reconnect()
                return
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _gather(self) -> None:
        """Reads until the broker falls quiet, as it does when it waits for acknowledgements."""
        client, wait, due = self._client, POLL_SECONDS, None
        self._lateness.note_reading()
        while len(self._packets) < AT_ONCE and self._bytes < _BATCH_BYTES and not self._failure:
            if client.want_write():
                client.loop_write()
            if not (connection := client.socket()):
                break
            is_buffered = hasattr(connection, "pending") and connection.pending()  # by TLS
            if not is_buffered and not select.select([connection], [], [], wait)[0]:
                break
            self._lateness.note_reading()
            client.loop_read()
            wait, due = _QUIET_SECONDS, due or time.monotonic() + _GATHER_SECONDS
            if time.monotonic() > due:
                break
        client.loop_misc()
        if self._failure:
            raise self._failure

    def _ask_for_fence(self) -> None:
        """The answer to a request that changes nothing follows all that the broker had to send."""
        self._fence = self._client.unsubscribe(_UNUSED_TOPIC)[1] or 0

    def _await_fence(self) -> None:
        self._ask_for_fence()
        self._client.on_message, due = None, time.monotonic() + ANSWER_SECONDS
        while self._fence and self._client.socket() and time.monotonic() < due:
            self._client.loop(POLL_SECONDS)

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: Any, granted: Any) -> None:
        if reason.is_failure:
            is_passing = self._subscribed and reason in ("Server unavailable", "Server busy")
            if not is_passing and reason != "Unsupported protocol version":
                self._failure = self._broker.refusal(reason)
            return
        self._resumed, self._was_accepted = flags.session_present or self._subscribed, True
        self._lateness.restart(flags.session_present)
        # The identifier tells this subscription's copy of a message from another's.
        has_id = self._is_5 and getattr(granted, "SubscriptionIdentifierAvailable", True)
        self._id = _identifier(self._broker.topic) if has_id and self._is_named else None
        wishes = self._id and properties("SUBSCRIBE", SubscriptionIdentifier=self._id)
        try:
            client.subscribe(self._broker.topic, qos=1, properties=wishes)
        except ValueError:
            self._failure = FeedError(f"{shown(self._broker.topic)} is not a valid topic filter")

    def _on_subscribe(self, _: Any, __: Any, ___: int, reasons: Any, ____: Any) -> None:
        if reasons[0].is_failure:
            self._failure = FeedError(f"the broker refused the topic {shown(self._broker.topic)}")
        else:
            self._subscribed = True
            log.info("subscribed to %s at %s", shown(self._broker.topic), self._broker)

    def _on_unsubscribe(self, _: Any, __: Any, mid: int, *___: Any) -> None:
        if mid == self._fence:
            self._fence = 0
            self._lateness.note_fence()

    def _on_message(self, _: Any, __: Any, message: Any) -> None:
        topic, payload, is_late = message.topic, message.payload, self._lateness.note_message()
        if message.qos:
            self._ids.append((message.mid, message.qos))
        if self._copies.is_repeat(message.mid, message.dup, topic, payload, self._acks.most):
            return
        if self._is_named and not self._is_wanted(message):
            return
        # Every subscription brings the retained messages again, so only the first can use them.
        stale = bool(message.retain) and (self._resumed or not self._timed)
        arrived = MISSING if is_late else time.time_ns()
        self._packets.append(Packet(topic, from_text(payload), payload, stale, arrived))
        self._bytes += len(payload)

    def _is_wanted(self, message: Any) -> bool:
        """Ends any earlier subscription that the message shows to be alive."""
        topic, ids = message.topic, getattr(message.properties, "SubscriptionIdentifier", [None])
        is_covered = self._broker.covers(topic)
        if (not is_covered or set(ids) != {self._id}) and topic not in self._foreign:
            if not self._foreign:
                log.info("ending this session's earlier subscription to %s", shown(topic))
            self._foreign.add(topic)
            for each in filters_for(topic) - {self._broker.topic}:
                self._client.unsubscribe(each)
        return is_covered and not self._copies.is_twin(topic, message.payload, ids)

    def _on_disconnect(self, _: Any, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        # The broker will send those again, or has lost its session and reuses their numbers.
        self._acks.forget()
        self._ids.clear()
        if self._subscribed:
            log.warning("lost the broker at %s (%s); reconnecting", self._broker, reason)
        elif self._was_accepted:
            self._failure = self._failure or self._broker.hang_up()


def _identifier(topic: str) -> int:
    return int.from_bytes(hashlib.sha256(topic.encode()).digest()[:3]) + 1

"""Receives from an MQTT broker, in a session that outlives this process.

A message is acknowledged only once the daemon has it on disk, and the broker delivers again what
was not. A broker lets only a few go unacknowledged, so a commit is hurried when more would wait.
"""

import hashlib
import logging
import math
import queue
import socket
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from threading import Event
from typing import Any

from livefit.errors import shown
from livefitd.feeds.broker import ANSWER_SECONDS, Broker
from livefitd.feeds.raw import FeedError
from livefitd.feeds.sources.pace import UNPACED, Pace
from livefitd.feeds.sources.packets import AT_ONCE, POLL_SECONDS, Packet, from_text

log = logging.getLogger("livefitd.feeds")

_MOST_UNACKNOWLEDGED = 10
"""Half of what brokers usually allow, so that the other half arrives during the commit."""
_PROMPT_SECONDS = 0.05
"""A message that follows an acknowledgement this soon was probably waiting for it."""


def session_name(*identity: object) -> str:
    """A client id that one command always gets on one machine, within MQTT's 23 characters."""
    digest = hashlib.sha256(repr((socket.gethostname(), identity)).encode())
    return "livefit" + digest.hexdigest()[:16]


class Acknowledger:
    """Acknowledges messages after their commit, which it hurries only for the broker's sake."""

    def __init__(self, ack: Callable[[int, int], object], pace: Pace) -> None:
        self._ack, self._pace = ack, pace
        self._pending: list[tuple[int, int]] = []
        self._acknowledged_at = -math.inf
        self._allows_many = False
        """Whether the broker has shown that it does. MQTT 3 has no way to ask."""

    def add(self, messages: list[tuple[int, int]], arrived: float) -> None:
        """Take the ids and QoS of messages that have been sent to the daemon."""
        self._pending += messages
        many = len(self._pending) >= _MOST_UNACKNOWLEDGED
        self._allows_many |= many
        held_back = not self._allows_many and arrived < self._acknowledged_at + _PROMPT_SECONDS
        if many or (messages and held_back):
            self.settle()

    def poll(self) -> None:
        if self._pace.poll():
            self._acknowledge()

    def settle(self) -> None:
        self._pace.settle()
        self._acknowledge()

    def _acknowledge(self) -> None:
        for message in self._pending:
            self._ack(*message)
            self._acknowledged_at = time.monotonic()
        self._pending.clear()


class Subscription:
    """With no `session`, the broker forgets this client when it leaves."""

    def __init__(self, broker: Broker, session: str | None, timed: bool) -> None:
        self._broker, self._timed = broker, timed
        self._resumed = self._subscribed = False
        self._arrivals: queue.Queue[Any] = queue.Queue(2 * AT_ONCE)
        self._recent: deque[tuple[int, str, bytes]] = deque(maxlen=2 * _MOST_UNACKNOWLEDGED)
        self._closing = Event()
        self._client = client = broker.client(session)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect

    def receive(self, stop: Event, pace: Pace = UNPACED) -> Generator[list[Packet], None, None]:
        client, broker = self._client, self._broker
        broker.connect(client)
        try:
            idle, acknowledger = 0.0, Acknowledger(client.ack, pace)
            while not stop.is_set():
                if arrivals := self._take():
                    arrived = time.monotonic()
                    if packets := [packet for packet, _, _ in arrivals if packet]:
                        yield packets
                    acknowledger.add([(mid, qos) for _, mid, qos in arrivals if qos], arrived)
                elif not self._subscribed and (idle := idle + POLL_SECONDS) > ANSWER_SECONDS:
                    raise broker.silence()
                acknowledger.poll()
            acknowledger.settle()
        finally:
            self._closing.set()
            client.disconnect()
            client.loop_stop()

    def _take(self) -> list[tuple[Packet | None, int, int]]:
        arrivals: list[Any] = []
        with suppress(queue.Empty):
            while len(arrivals) < AT_ONCE:
                arrivals.append(self._arrivals.get(not arrivals, POLL_SECONDS))
                if isinstance(arrivals[-1], FeedError):
                    raise arrivals[-1]
        return arrivals

    # The rest runs in paho's thread.

    def _put(self, arrival: object) -> None:
        while not self._closing.is_set():
            with suppress(queue.Full):
                return self._arrivals.put(arrival, timeout=POLL_SECONDS)

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: Any, __: Any) -> None:
        if reason.is_failure:
            if not self._subscribed or reason != "Server unavailable":
                self._put(self._broker.refusal(reason))
            return
        self._resumed = flags.session_present or self._subscribed
        try:
            client.subscribe(self._broker.topic, qos=1)
        except ValueError:
            self._put(FeedError(f"{shown(self._broker.topic)} is not a valid topic filter"))

    def _on_subscribe(self, _: Any, __: Any, ___: int, reasons: Any, ____: Any) -> None:
        if reasons[0].is_failure:
            self._put(FeedError(f"the broker refused the topic {shown(self._broker.topic)}"))
        else:
            self._subscribed = True
            log.info("subscribed to %s at %s", shown(self._broker.topic), self._broker)

    def _on_message(self, _: Any, __: Any, packet: Any) -> None:
        # A reconnection brings again what was waiting for its commit, which needs only its ack.
        identity = packet.mid, packet.topic, packet.payload
        if packet.dup and identity in self._recent:
            return self._put((None, packet.mid, packet.qos))
        self._recent.append(identity)
        # Every subscription brings the retained messages again, so only the first can use them.
        stale = bool(packet.retain) and (self._resumed or not self._timed)
        decoded = Packet(packet.topic, from_text(packet.payload), packet.payload, stale)
        self._put((decoded, packet.mid, packet.qos))

    def _on_disconnect(self, _: Any, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        if not self._subscribed:
            self._put(self._broker.hang_up())
        elif not self._closing.is_set():
            log.warning("lost the broker at %s (%s); reconnecting", self._broker, reason)

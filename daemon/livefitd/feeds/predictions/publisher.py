"""Publishes rows to an MQTT broker, with QoS 1."""

import logging
import math
import time
from threading import Condition, Event
from typing import Any

from livefit import BadRequest
from livefit.errors import shown
from livefit.results.display import counted
from livefitd.feeds.broker import ANSWER_SECONDS, Broker
from livefitd.feeds.predictions.columns import Added
from livefitd.feeds.predictions.json_rows import JsonRows
from livefitd.feeds.predictions.outlets import PARTING_SECONDS, Outlet
from livefitd.feeds.raw import FeedError, Whole
from livefitd.feeds.sources.packets import POLL_SECONDS

log = logging.getLogger("livefitd.feeds")

_MOST_UNCONFIRMED = 200
"""paho holds these through an outage, and looks through them at each confirmation."""


class Publisher(Outlet):
    def __init__(self, broker: Broker, stop: Event) -> None:
        super().__init__()
        if any(mark in broker.topic for mark in "+#{\0"):
            raise BadRequest(f"--to needs one plain topic, not {shown(broker.topic)}")
        self._broker, self._stop, self._rows = broker, stop, JsonRows()
        self._changed = Condition()
        self._sent = self._confirmed = 0
        self._connected = self._closing = False
        self._failure: FeedError | None = None
        self._client = client = broker.client()
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish = self._on_publish
        broker.connect(client)
        client.loop_start()  # which from now on reconnects by itself
        self.callback(self._disconnect)
        with self._changed:
            self._changed.wait_for(lambda: self._connected or self._failure, ANSWER_SECONDS)
        if not self._connected:
            self.close()
            raise self._failure or broker.silence()
        log.info("publishing to %s at %s", shown(broker.topic), broker)

    def send(self, whole: Whole, added: Added) -> None:
        for line in self._rows.messages(whole, added):
            self._wait(_MOST_UNCONFIRMED)
            self._sent += 1
            self._client.publish(self._broker.topic, line, qos=1)

    def poll(self) -> bool:
        return self._confirmed >= self._sent

    def settle(self) -> None:
        self._wait(0)

    def _wait(self, most: int) -> None:
        due = math.inf
        with self._changed:
            while (left := self._sent - self._confirmed) > most:
                if self._failure:
                    raise self._failure
                if self._stop.is_set():
                    due = min(due, time.monotonic() + PARTING_SECONDS)
                if time.monotonic() > due:
                    raise FeedError(f"stopped before the broker confirmed {counted(left, 'row')}")
                self._changed.wait(POLL_SECONDS)

    def _disconnect(self) -> None:
        self._closing = True
        self._client.disconnect()
        self._client.loop_stop()

    # The rest runs in paho's thread.

    def _on_connect(self, _: Any, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        with self._changed:
            if not reason.is_failure:
                self._connected = True
            elif not self._connected or reason != "Server unavailable":
                self._failure = self._broker.refusal(reason)
            self._changed.notify()

    def _on_publish(self, *_: Any) -> None:
        with self._changed:
            self._confirmed += 1
            self._changed.notify()

    def _on_disconnect(self, _: Any, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        with self._changed:
            if not self._connected:
                self._failure = self._failure or self._broker.hang_up()
            elif not self._closing:
                log.warning("lost the broker at %s (%s); reconnecting", self._broker, reason)
            self._changed.notify()

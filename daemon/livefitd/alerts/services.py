"""Sends messages through Apprise. Its logs and errors may hold a URL, so none is ever repeated."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import apprise

from livefit.errors import BadRequest
from livefitd.alerts.delivery import Undelivered
from livefitd.alerts.policy import CRITICAL, OK, UNKNOWN, WARNING, Change
from livefitd.alerts.wording import Message, compose

# Apprise gives up after 4 s, and a slow service that did take the message would get it for ever.
_READ_SECONDS = 15
_ROOM_SHARE = 0.8  # of a service's longest message; the rest is for the title and escapes
_LONGEST_BYTES = 32_768
_TYPES = {CRITICAL: "failure", WARNING: "warning", UNKNOWN: "info", OK: "success"}
# These show plain text as it is. A chat may find mentions and links even there.
_LITERAL = re.compile(r"(json|xml|form|mqtt|mailto|ntfy)s?|syslog")
_MENTION_OR_LINK = re.compile(r"[@<]|\](?=\()")
_CAUSES = {
    r"(?:error=|status[ _]code[ =:]*)([1-5]\d\d)\b": "it answered with status {}",
    r"not authori[sz]ed|authentication": "it refused the user or password",
    r"connection refused": "the connection was refused",
    r"timed out": "it did not answer in time",
    r"name or service|name resolution|nodename": "its host was not found",
    r"certificate|\[ssl": "TLS failed",
}


class _Overheard(logging.Handler):
    """Keeps what Apprise logs in each thread, to find the cause of a failure in it."""

    def __init__(self) -> None:
        super().__init__()
        self.thread = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING or "Exception" in str(record.msg)[:30]:
            getattr(self.thread, "lines", []).append(record.getMessage())


_overheard = _Overheard()


def _overhear_apprise() -> None:
    logger = logging.getLogger("apprise")
    logger.handlers, logger.propagate = [_overheard], False
    logger.setLevel(logging.DEBUG)


class Service:
    def __init__(self, url: str, number: int) -> None:
        _overhear_apprise()
        found = re.match(r"([A-Za-z0-9]{1,20})://", url)
        self._url, self._scheme = url, found[1].lower() if found else ""
        self._is_mqtt = self._scheme in ("mqtt", "mqtts")
        # Not even the host is shown: for many services, that is where the token goes.
        self.name = f"URL {number}" + (f" ({self._scheme}://…)" if found else "")
        if self._is_mqtt and not find_spec("paho"):
            raise BadRequest("MQTT needs an extra package: pip install paho-mqtt")
        try:
            plugin = self._plugin()
            is_sound = not self._is_mqtt or plugin.topics
        except Exception:
            is_sound = False
        if not is_sound:
            raise BadRequest(
                f"{self.name} is not a whole URL of a service that Apprise can use here, such as "
                "json://HOST/PATH, ntfys://TOPIC or mqtt://HOST/TOPIC"
            )
        self._room_bytes = int(_ROOM_SHARE * min(plugin.body_maxlen, _LONGEST_BYTES))

    def send(self, changes: list[Change]) -> None:
        self.tell(compose(changes, time.time(), self._room_bytes), len(changes) > 1)

    def tell(self, message: Message, needs_title: bool = False) -> None:
        title, body, state = message
        if not _LITERAL.fullmatch(self._scheme):
            body = _MENTION_OR_LINK.sub("\\g<0>\N{ZERO WIDTH SPACE}", body)
        heard = _overheard.thread.lines = list[str]()
        try:
            plugin = self._plugin()
            with _mqtt_session(plugin, self._sets("qos")) if self._is_mqtt else nullcontext():
                is_taken = plugin.notify(
                    title=title if needs_title or plugin.title_maxlen > 0 else "",
                    body=body,
                    notify_type=_TYPES[state],
                    body_format="text",
                    # One that is refused for its length would hold up all that follow.
                    overflow=None if self._sets("overflow") else apprise.OverflowMode.TRUNCATE,
                )
        except Exception as error:
            is_taken = False
            heard.append(str(error))
        if not is_taken:
            raise Undelivered(_cause("\n".join(heard)))

    def _sets(self, option: str) -> bool:
        return bool(re.search(f"[?&;]{option}=", self._url, re.IGNORECASE))

    def _plugin(self) -> Any:
        """A new one for each attempt, so that nothing of a failed one is sent later."""
        plugin: Any = apprise.Apprise.instantiate(self._url)
        if not self._sets("rto"):
            plugin.socket_read_timeout = max(plugin.socket_read_timeout, _READ_SECONDS)
        return plugin


def _cause(heard: str) -> str:
    for pattern, words in _CAUSES.items():
        if found := re.search(pattern, heard, re.IGNORECASE):
            return words.format(*found.groups())
    return "it could not be reached, or did not take the message"


@contextmanager
def _mqtt_session(plugin: Any, has_own_qos: bool) -> Iterator[None]:
    """Left alone, Apprise publishes before the broker has answered, and calls a refusal success."""
    client, start, answered = plugin.client, plugin.client.loop_start, threading.Event()

    def start_and_wait() -> None:
        start()
        if not answered.wait(plugin.socket_connect_timeout):
            raise TimeoutError("timed out")
        if not client.is_connected():
            raise ConnectionError("not authorised")

    client.loop_start, client.on_connect = start_and_wait, lambda *_: answered.set()
    plugin.qos = plugin.qos if has_own_qos else 1
    plugin.mqtt_block_time_sec = 0.001  # until the delivery is noted, a crash would repeat it
    try:
        yield
    finally:
        client.disconnect()  # which ends its thread

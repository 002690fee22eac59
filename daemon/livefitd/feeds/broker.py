"""An MQTT broker's URL, and the connection to it."""

import os
import re
import socket
import ssl
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from livefit.errors import BadRequest
from livefitd.feeds.raw import FeedError

PASSWORD_VARIABLE = "LIVEFIT_MQTT_PASSWORD"
ANSWER_SECONDS = 10
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Broker(NamedTuple):
    host: str
    port: int
    topic: str
    user: str | None
    password: str | None
    tls: ssl.SSLContext | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def covers(self, topic: str) -> bool:
        """Whether a subscription to this broker's topic filter brings `topic`."""
        return _matches(self.topic, topic)

    def client(self, session: str | None = None, *, is_5: bool = False) -> Any:
        """A paho client, not yet connected."""
        paho = _paho()
        options = {"protocol": paho.MQTTv5} if is_5 else {"clean_session": not session}
        client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, session or "", manual_ack=True, **options
        )
        if self.user:
            client.username_pw_set(self.user, self.password)
        if self.tls:
            client.tls_set_context(self.tls)
        client.reconnect_delay_set(1, 10)
        client.on_socket_open = _send_at_once
        return client

    def connect(self, client: Any, **options: Any) -> None:
        try:
            client.connect(self.host, self.port, **options)
        except (OSError, ValueError) as error:
            raise FeedError(f"cannot reach the broker at {self}: {error}") from None

    def refusal(self, reason: object) -> FeedError:
        hint = f"see the user in the URL and {PASSWORD_VARIABLE}"
        return FeedError(f"the broker at {self} refused: {reason}; {hint}")

    def hang_up(self) -> FeedError:
        hint = "it may need mqtts:// or a client certificate"
        return FeedError(f"the broker at {self} closed the connection; {hint}")

    def silence(self) -> FeedError:
        return FeedError(f"{self} does not answer as an MQTT broker")


@lru_cache(maxsize=1 << 16)
def _matches(wanted: str, topic: str) -> bool:
    return bool(_paho().topic_matches_sub(re.sub(r"^\$(share/[^/]*|queue)/", "", wanted), topic))


def _paho() -> Any:
    try:
        from paho.mqtt import client
    except ImportError:
        raise FeedError("MQTT needs an extra package: pip install paho-mqtt") from None
    return client


def properties(packet: str, **values: int) -> Any:
    """MQTT 5's properties for a kind of packet."""
    made = _paho().Properties(getattr(_paho().PacketTypes, packet))
    for name, value in values.items():
        setattr(made, name, value)
    return made


def _send_at_once(_: Any, __: Any, connection: Any) -> None:
    """Nagle's algorithm would hold a small message back for up to 40 ms."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def parse_broker(url: str, ca: str | None, cert: str | None, key: str | None) -> Broker:
    """The broker in a URL. Errors never repeat the URL, which may hold a password."""
    scheme, _, rest = url.partition("://")
    address, _, topic = rest.partition("/")  # by hand, since # and ? belong to the topic
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port or _PORTS[scheme]
    except ValueError:
        host = None
    if not host or not topic:
        raise BadRequest(
            "an MQTT URL is mqtt://[USER[:PASSWORD]@]HOST[:PORT]/TOPIC; "
            "percent-encode any / # or ? in the password"
        )
    tls = None
    if scheme == "mqtts":
        tls = ssl.create_default_context(cafile=ca)
        if cert:
            tls.load_cert_chain(cert, key)
    elif ca or cert or key:
        raise BadRequest("--tls-ca, --tls-cert and --tls-key need mqtts://")
    password = unquote(parts.password) if parts.password else os.environ.get(PASSWORD_VARIABLE)
    user = parts.username and unquote(parts.username)
    return Broker(host, port, unquote(topic), user, password, tls)

"""Where `--listen` listens, and who may write there."""

import base64
import dataclasses
import hmac
import ipaddress
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import Request

from livefit.errors import BadRequest, shown
from livefitd.feeds.raw import FeedError
from livefitd.views.serving import ADDRESS

TOKEN_VARIABLE = "LIVEFIT_TOKEN"


@dataclasses.dataclass(frozen=True)
class Gate:
    host: str
    port: int
    token: str | None = dataclasses.field(repr=False)
    tls: ssl.SSLContext | None

    def admits(self, request: Request) -> bool:
        """The token may stand wherever InfluxDB takes a token or a password."""
        if self.token is None:
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        offered = given.strip().encode("latin-1")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                offered = base64.b64decode(offered)
        offers = offered, offered.partition(b":")[2], request.query_params.get("p", "").encode()
        return any(hmac.compare_digest(each, self.token.encode()) for each in offers)


def open_gate(address: str, token: str | None, cert: str | None, key: str | None) -> Gate:
    """`address` is HOST:PORT, or a port on loopback."""
    try:
        parts = urlsplit(f"//{address if ':' in address else ':' + address}")
        if parts.port is None or parts.path or parts.username:
            raise ValueError
        found = socket.getaddrinfo(parts.hostname or ADDRESS, None, type=socket.SOCK_STREAM)
    except (ValueError, OSError):
        raise BadRequest(
            f"--listen takes HOST:PORT, such as {ADDRESS}:8086, not {shown(address)}"
        ) from None
    host = str(min(found)[4][0])  # IPv4 if there is one, as most senders try only that
    if token is not None and not token.strip():
        raise BadRequest("the token is empty")
    if token is None and not ipaddress.ip_address(host).is_loopback:
        raise BadRequest(
            f"{shown(address)} can be reached from other machines, so it needs a token: set "
            f"{TOKEN_VARIABLE}, or give --token"
        )
    return Gate(host, parts.port, token and token.strip(), _tls(cert, key))


def _tls(cert: str | None, key: str | None) -> ssl.SSLContext | None:
    if cert is None:
        if key:
            raise BadRequest("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        problem = "--tls-cert and --tls-key must be a PEM certificate and its key, with no password"
        raise FeedError(f"{problem}: {error}") from None
    return context

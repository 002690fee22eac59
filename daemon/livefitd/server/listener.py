"""The ROUTER socket, and who is let in through it."""

import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import zmq
from zmq.utils import z85

from livefit.delivery.socket import keep_alive, send_message
from livefit.errors import BadRequest, Refused
from livefit.values import limits
from livefitd.server.keys import Keys
from livefitd.server.roles import LOCAL, REVOKED, Caller
from livefitd.storage.directory import exclusive_lock

Envelope = list[bytes]

_DOMAIN = b"livefit"
_COPIED_BYTES = 4096  # below this, a copy is cheaper than a view
_QUEUED_REQUESTS = 1000
_QUEUED_REPLIES = 10_000
_NOBLOCK, _EVENTS, _POLLIN = int(zmq.NOBLOCK), int(zmq.EVENTS), int(zmq.POLLIN)


@contextmanager
def claim(endpoint: str, has_keys: bool) -> Iterator[None]:
    """Refuse an endpoint that is unsafe to bind, and hold an ipc path against other daemons."""
    scheme, _, address = endpoint.partition("://")
    if scheme not in ("tcp", "ipc") or not address:
        raise BadRequest(
            f"{endpoint!r} is not an endpoint such as tcp://127.0.0.1:7470 or ipc:///run/livefit.sock"
        )
    if scheme == "tcp" and not has_keys and not _is_loopback(address.rpartition(":")[0]):
        raise Refused(
            f"{endpoint} is not a loopback address, so it needs CURVE keys: run `livefit "
            "keygen`, then serve with --keys"
        )
    is_file = scheme == "ipc" and not address.startswith("@")
    if is_file:
        _check_path_is_free(Path(address))
    lock = exclusive_lock(Path(f"{address}.lock"), endpoint, "which serves it")
    with lock if is_file else nullcontext():
        yield


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _check_path_is_free(path: Path) -> None:
    """ZeroMQ would delete whatever is there, be it a file or another program's socket."""
    if path.exists() and not path.is_socket():
        raise Refused(f"{path} exists and is not a socket", "in_use")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        if probe.connect_ex(str(path)) == 0:
            raise Refused(f"ipc://{path} is in use by a running program", "in_use")


class Listener:
    def __init__(self, endpoint: str, keys: Keys | None) -> None:
        self.keys = keys
        self.dropped_replies = 0
        self._context = zmq.Context()
        self._context.linger = 0
        # Without a handler that is there before the bind, CURVE would admit any key.
        self.doorman = self._context.socket(zmq.REP)
        self.doorman.bind("inproc://zeromq.zap.01")
        self.router = router = self._context.socket(zmq.ROUTER)
        # A domain also keeps out HTTP, which passes for ZeroMQ's oldest protocol.
        router.zap_domain = _DOMAIN
        router.zap_enforce_domain = 1
        router.router_mandatory = 1
        router.maxmsgsize = 2 * limits.MESSAGE_BYTES  # so that a mistake gets an error reply
        router.rcvhwm, router.sndhwm = _QUEUED_REQUESTS, _QUEUED_REPLIES
        router.ipv6 = "[" in endpoint
        router.backlog = 1024
        keep_alive(router)
        if keys:
            router.curve_secretkey, router.curve_server = keys.secret, True
        try:
            router.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            self._context.destroy()
            raise Refused(
                f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}", "in_use"
            ) from None
        self.endpoint: str = router.last_endpoint.decode()  # type: ignore[union-attr]

    def admit(self) -> None:
        """Answer ZeroMQ's questions about new connections."""
        while self.doorman.poll(0):
            self._admit_one()

    def _admit_one(self) -> None:
        version, request_id, domain, _, _, mechanism, *credentials = self.doorman.recv_multipart()
        user, admitted = b"", domain == _DOMAIN
        if self.keys:
            user = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
            admitted &= self.keys.caller(user.decode()).role != REVOKED
        status = b"200" if admitted else b"400"
        self.doorman.send_multipart([version, request_id, status, b"", user, b""])

    def receive(self, *, likely: bool) -> tuple[Envelope, bytes | memoryview, Caller] | None:
        """A waiting request, if there is one. The frames before it go back with the reply.

        Asking first costs a system call, and failing an exception, so say if one is `likely`.
        """
        receive = self.router.recv
        try:
            if not likely and not self.router.get(_EVENTS) & _POLLIN:  # type: ignore[operator]
                return None
            envelope = [receive(_NOBLOCK)]
        except zmq.Again:
            return None
        while (frame := receive(0, False)).more:
            if len(envelope) <= limits.ENVELOPE_FRAMES:
                envelope.append(frame.bytes)
        # Each request is authorised anew, because a revoked key's connection stays open.
        caller = self.keys.caller(str(frame.get("User-Id"))) if self.keys else LOCAL
        return envelope, frame.bytes if len(frame) < _COPIED_BYTES else frame.buffer, caller

    def send(self, envelope: Envelope, reply: dict[str, object]) -> None:
        """A reply to a peer that is gone or not reading is dropped; a retry recovers it."""
        try:
            send_message(self.router, envelope, reply)
        except zmq.ZMQError:
            self.dropped_replies += 1

    def close(self) -> None:
        self._context.destroy(linger=200)

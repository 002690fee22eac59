"""The ROUTER socket, and who is let in through it."""

import ipaddress
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import msgpack
import zmq
from zmq.utils import z85

from livefit.delivery.socket import keep_alive
from livefit.errors import BadRequest, Refused
from livefit.values import limits
from livefitd.server.gate import Gate
from livefitd.server.keys import Keys
from livefitd.server.roles import LOCAL, REVOKED, Caller
from livefitd.server.socket_file import claim_path
from livefitd.server.unread import Unread

Envelope = list[bytes]
Received = tuple[Envelope, bytes | memoryview, Caller]

_DOMAIN = b"livefit"
_COPIED_BYTES = 4096  # below this, a copy is cheaper than a view
_QUEUED_REQUESTS = 128  # for each peer, whatever their size; with fewer, small ones slow down
_QUEUED_REPLIES = 10_000
_HELD_CHECK_SECONDS = 0.005
_NOBLOCK, _EVENTS, _POLLIN = int(zmq.NOBLOCK), int(zmq.EVENTS), int(zmq.POLLIN)
_MORE = int(zmq.SNDMORE)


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
    with claim_path(endpoint, "daemon"):
        yield


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _shared(body: memoryview) -> zmq.Frame | memoryview:
    """A frame that keeps `body` alive for as long as ZeroMQ queues it."""
    try:
        return zmq.Frame(body, copy=False)
    except RuntimeError:  # pyzmq shares nothing at exit, when an embedded daemon may still be asked
        return body


class Listener:
    def __init__(self, endpoint: str, keys: Keys | None) -> None:
        self.keys = keys
        self.dropped_replies = 0
        self._context = zmq.Context()
        self._context.linger = 0
        # Without a handler that is there before the bind, CURVE would admit any key.
        self.doorman = self._context.socket(zmq.ROUTER)
        self.doorman.bind("inproc://zeromq.zap.01")
        self._knocker = self._context.socket(zmq.DEALER)
        self._knocker.connect("inproc://zeromq.zap.01")
        self._timer: threading.Timer | None = None
        self._unread: Unread[Received] = Unread()
        # pyzmq's first shared frame starts a thread and opens files, which may be scarce later.
        _shared(memoryview(b"start"))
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
        monitor = router.get_monitor_socket(zmq.EVENT_LISTENING)
        try:
            router.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            self._context.destroy()
            raise Refused(
                f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}", "in_use"
            ) from None
        with monitor:
            # pyzmq's own parser of events would import asyncio.
            _, listening = struct.unpack("=HI", monitor.recv_multipart()[0])
            router.disable_monitor()
        self._gate = Gate(listening)
        self.endpoint: str = router.last_endpoint.decode()  # type: ignore[union-attr]

    @property
    def problem(self) -> str:
        """Why new clients have to wait, or nothing."""
        return self._gate.problem

    def admit(self) -> None:
        """Answer ZeroMQ's questions about new connections, and take the timer's knock."""
        while self.doorman.poll(0):
            asker, _, *question = self.doorman.recv_multipart()
            if question:
                self.doorman.send_multipart([asker, b"", *self._verdict(question)])
            elif self._timer:
                self._timer.join()
                self._timer = None

    def _verdict(self, question: list[bytes]) -> list[bytes]:
        version, request_id, domain, _, _, mechanism, *credentials = question
        user, admitted = b"", domain == _DOMAIN
        if self.keys:
            user = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
            admitted &= self.keys.caller(user.decode()).role != REVOKED
        return [version, request_id, b"200" if admitted else b"400", b"", user, b""]

    def receive(self, *, likely: bool, in_turn: bool = True) -> Received | None:
        """A waiting request, if there is one. The frames before it go back with the reply.

        Asking first costs a system call, and failing an exception, so say if one is `likely`.
        With `in_turn`, a peer's requests wait while it has too many replies unread.
        """
        if self._unread.peers and in_turn:
            return self._next_in_turn()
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

    def _next_in_turn(self) -> Received | None:
        unread = self._unread
        while not (request := unread.take()):
            if not (request := self.receive(likely=False, in_turn=False)):
                break
            envelope, data, _ = request
            if not unread.hold(envelope[0], request, len(data) + sum(map(len, envelope))):
                break
        if request and self.keys:  # its key may have been revoked while it was held
            return *request[:2], self.keys.caller(request[2].key)
        if request is None and unread.holding and self._timer is None:
            # No descriptor says that a peer has made room, so a knock wakes the loop to look.
            self._timer = threading.Timer(_HELD_CHECK_SECONDS, self._knocker.send, [b""])
            self._timer.start()
        return request

    def send(self, envelope: Envelope, reply: dict[str, object]) -> None:
        self.send_packed(envelope, packed(reply))

    def send_packed(self, envelope: Envelope, packer: msgpack.Packer) -> None:
        """A reply to a peer that is gone or not reading is dropped; a retry recovers it."""
        peer, unread, send = envelope[0], self._unread, self.router.send
        with packer.getbuffer() as body:
            size = len(body) + sum(map(len, envelope))
            if unread.peers and not unread.has_room(peer, size):
                self.dropped_replies += 1
                return
            try:
                for frame in envelope:
                    send(frame, _NOBLOCK | _MORE)
                marked = unread.count(peer, body, size)
                send(body if marked is None else _shared(marked), _NOBLOCK)
            except zmq.ZMQError:
                self.dropped_replies += 1

    def close(self) -> None:
        if self._timer:
            self._timer.join()
        self._gate.close()
        self._context.destroy(linger=200)


def packed(reply: dict[str, object]) -> msgpack.Packer:
    packer = msgpack.Packer(autoreset=False)
    packer.pack(reply)
    return packer

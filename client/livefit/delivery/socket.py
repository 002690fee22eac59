"""One ZeroMQ socket to the daemon. Nothing here blocks, and the caller provides the lock."""

import os
from collections.abc import Iterator
from typing import Literal

import msgpack
import zmq

from livefit.delivery.keyfile import ClientKey
from livefit.errors import BadRequest, Error, over_limit
from livefit.values import limits
from livefit.values.options import Message

SocketEvent = Literal["connected", "disconnected", "denied", "hung up"]

# Plain integers: arithmetic on pyzmq's enums costs more than a send.
_EVENTS, _NOBLOCK = int(zmq.EVENTS), int(zmq.NOBLOCK)
_POLLIN, _POLLOUT = int(zmq.POLLIN), int(zmq.POLLOUT)
_EVENT_BYTES = 6
_WATCHED: dict[int, SocketEvent] = {
    zmq.EVENT_HANDSHAKE_SUCCEEDED: "connected",
    zmq.EVENT_DISCONNECTED: "disconnected",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "denied",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "denied",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "hung up",
}


class Socket:
    def __init__(self, endpoint: str, key: ClientKey | None) -> None:
        self._pid = os.getpid()
        self._context = zmq.Context()
        self._context.linger = 0
        self._socket = socket = self._context.socket(zmq.DEALER)
        socket.immediate = 1  # or sends would succeed with no daemon
        socket.ipv6 = "[" in endpoint
        socket.reconnect_ivl = 50
        keep_alive(socket)
        if key:
            socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = key
        self._monitor = socket.get_monitor_socket(sum(_WATCHED))
        self.fd = int(socket.fileno())
        """Readable when the socket's state may have changed."""
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise BadRequest(
                f"{endpoint!r} is not an endpoint such as tcp://127.0.0.1:7470 or "
                f"ipc:///run/livefit.sock: {error.strerror}"
            ) from None

    def send(self, message: Message) -> bool:
        if not self._readiness() & _POLLOUT:
            return False
        packer = msgpack.Packer(autoreset=False)
        packer.pack(message)
        try:
            # It is copied once: with no copy at all, pyzmq would start a thread.
            with packer.getbuffer() as body:
                self._socket.send(body, _NOBLOCK)
        except zmq.Again:
            return False
        return True

    def receive(self) -> Iterator[Message]:
        while self._readiness() & _POLLIN:
            try:
                reply = msgpack.unpackb(self._socket.recv(_NOBLOCK, False))
            except zmq.Again:
                return
            except ValueError:
                reply = None
            if not isinstance(reply, dict) or "ok" not in reply:
                raise Error("what answers at this endpoint is not a livefit daemon", "protocol")
            yield reply

    def events(self) -> Iterator[SocketEvent]:
        """Frame by frame, because a signal handler may take the rest of a message."""
        while self._monitor.get(_EVENTS) & _POLLIN:  # type: ignore[operator]
            try:
                frame = self._monitor.recv(_NOBLOCK)
            except zmq.Again:
                return
            if len(frame) == _EVENT_BYTES:  # the other kind holds the endpoint
                yield _WATCHED[int.from_bytes(frame[:2], "little")]

    def close(self, linger_ms: int = 0) -> None:
        if os.getpid() == self._pid and not self._context.closed:
            self._socket.disable_monitor()
            self._context.destroy(linger_ms)

    def _readiness(self) -> int:
        return self._socket.get(_EVENTS)  # type: ignore[return-value]


def keep_alive(socket: zmq.Socket[bytes]) -> None:
    """Notice a dead peer through TCP. ZeroMQ's heartbeats drop busy, healthy connections."""
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 30
    socket.tcp_keepalive_intvl = 5
    socket.tcp_keepalive_cnt = 4


def check_message(message: Message) -> int:
    """The size of a message, which must be one that the daemon can receive."""
    try:
        size = len(msgpack.packb(message))
    except (TypeError, ValueError, OverflowError) as error:
        raise BadRequest(f"an argument cannot be sent: {error}") from None
    # The daemon cannot read the id of a message past its limits, so the refusal would be lost.
    # Only a merge is large, and no smaller message can hold too many lists.
    largest = limits.MESSAGE_BYTES - 1024 if "data" in message else limits.MESSAGE_CONTAINERS
    if size > largest:
        raise over_limit(f"a {message['op']} of {size:,} bytes", largest)
    return size

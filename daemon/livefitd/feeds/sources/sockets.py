"""Receives from sensors that already publish msgpack or JSON over ZeroMQ."""

import logging
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from threading import Event
from typing import Any

import msgpack
import zmq

from livefit.delivery.socket import keep_alive
from livefit.errors import shown
from livefitd.feeds.formats.objects import UNDECODABLE
from livefitd.feeds.raw import FeedError
from livefitd.feeds.sources.pace import UNPACED, Pace
from livefitd.feeds.sources.packets import AT_ONCE, LARGEST_BYTES, POLL_SECONDS, Packet, from_text
from livefitd.server.socket_file import claim_path

log = logging.getLogger("livefitd.feeds")

_TOPIC_THEN_BODY = re.compile(rb"([A-Za-z_/$][!-~]*) (.+)", re.DOTALL)
_BATCH_BYTES = 4 << 20


def receive(
    endpoint: str,
    *,
    subscribe: bool,
    topics: Sequence[str],
    bind: bool,
    stop: Event,
    pace: Pace = UNPACED,
) -> Generator[list[Packet], None, None]:
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        socket = stack.enter_context(context.socket(zmq.SUB if subscribe else zmq.PULL))
        # Above the limit on a message, so that a large one is counted and not just disconnected.
        socket.maxmsgsize = 16 * LARGEST_BYTES
        for topic in (topics or [""]) if subscribe else ():
            socket.subscribe(topic)
        stack.enter_context(attached(socket, endpoint, bind=bind))
        log.info("%s %s", "listening on" if bind else "receiving from", endpoint)
        while not stop.is_set():
            pace.poll()
            packets: list[Packet] = []
            size = 0
            while len(packets) < AT_ONCE and size < _BATCH_BYTES:
                try:
                    frames = socket.recv_multipart(zmq.NOBLOCK)
                except zmq.Again:
                    break
                packets.append(_decode(frames))
                size += len(frames[-1])
            if packets:
                yield packets
            else:
                socket.poll(int(POLL_SECONDS * 1000))


@contextmanager
def attached(socket: zmq.Socket[bytes], endpoint: str, *, bind: bool) -> Iterator[None]:
    socket.linger = 0
    socket.ipv6 = "[" in endpoint
    socket.zap_domain = b"livefit"  # or an HTTP request would arrive as messages
    keep_alive(socket)
    if endpoint.startswith("tcp://") and "@" in endpoint:  # not shown, as it may be a password
        raise FeedError("a tcp:// address takes no user or password")
    with claim_path(endpoint, "livefit command") if bind else nullcontext():
        try:
            (socket.bind if bind else socket.connect)(endpoint)
        except zmq.ZMQError as error:
            raise FeedError(f"cannot use {shown(endpoint)}: {error.strerror}") from None
        yield


def _decode(frames: list[bytes]) -> Packet:
    """The topic is a frame of its own, or the word before a space."""
    topic, body = frames[0] if len(frames) > 1 else b"", frames[-1]
    if not topic and (both := _TOPIC_THEN_BODY.fullmatch(body)):
        topic, body = both.groups()
    return Packet(topic.decode(errors="replace"), _from_bytes(body), body)


def _from_bytes(body: bytes) -> Any:
    # One byte is a small number in msgpack, but a digit is taken as text.
    is_text = body[:1] < b"\x80" and (len(body) != 1 or body.isdigit())
    if is_text or len(body) > LARGEST_BYTES:
        return from_text(body)
    try:
        return msgpack.unpackb(body, timestamp=3)
    except (ValueError, OverflowError):
        return UNDECODABLE

"""How samples enter a client: one at a time into the buffer, or many as their own changes."""

from collections.abc import Iterable
from time import time_ns
from typing import Any

import msgpack
import numpy as np

from livefit.delivery.connection import Steps
from livefit.delivery.outbox import PARTIAL, Link
from livefit.delivery.session import Change
from livefit.errors import BadRequest
from livefit.values.batch import Batch, make_batch
from livefit.values.floats import to_float
from livefit.values.names import PLAIN, TREND, Inputs, check_stream_name, check_text
from livefit.values.options import Message
from livefit.values.times import to_time, to_times

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "absent"})()
"""An argument that was left out, as opposed to None, which is a missing reading."""

_SMALL_BATCH_VALUES = 8192
_REMEMBERED_STREAMS = 200_000
_SCALARS = (float, int, np.number)


def add(link: Link, stream: Any, x: Any, y: Any, weight: Any, time: Any, once: Any) -> bool:
    """Take samples that `link.admit` has made room for. Says whether to wait for room again."""
    if once is None and type(stream) is str and (y is None or isinstance(y, _SCALARS)):
        _add_row(link, stream, x, y, weight, time)
    elif y is ABSENT:
        raise BadRequest("add needs y: add(stream, x, y), or add(stream, y=y) for a trend")
    else:
        times = time_ns() if time is None else to_times(time)
        batch = make_batch(stream, None if x is ABSENT else x, y, weight, times)
        add_batch(link, batch, once, timed=time is not None)
    buffered = len(link.singles) + link.buffer.grouped_values
    return (buffered >= link.attention or not buffered) and link.attend()


def add_batch(link: Link, batch: Batch, once: str | None, timed: bool) -> None:
    """Take a checked batch. `timed` says that its times are data, and not the present moment."""
    if len(batch.y) == 0:
        return
    if once is not None:
        pieces = (batch if timed else batch._replace(time=0)).pieces()
        content = digest(msgpack.packb(piece.to_request()) for piece in pieces)
        key = {"key": check_text(once, "once"), "digest": content}
        with link.lock:
            link.seal()
            parts = enumerate(batch.pieces())
            link.session.hold(
                link.changes_of((piece, {"once": {**key, "part": at}}) for at, piece in parts)
            )
        return
    with link.lock:
        if len(batch.y) * (len(batch.x) + 1) + 16 * len(batch.streams) < _SMALL_BATCH_VALUES:
            for stream in batch.streams:
                _note_inputs(link, stream, batch.inputs)
            link.buffer.append(batch)
        else:
            link.seal()
            link.session.hold(link.changes_of((piece, PARTIAL) for piece in batch.pieces()))


def submit(link: Link, batch: Batch, cursor: Message | None) -> Steps[Change]:
    yield from link.admit()
    with link.lock:
        link.seal()
        change = link.queue(batch, {"cursor": cursor} if cursor else PARTIAL)
    if link.attend():
        yield from link.wait_for_room()
    return change


def _add_row(link: Link, stream: str, x: Any, y: Any, weight: Any, time: Any) -> None:
    known = link.inputs_of.get(stream)
    if known is None:
        check_stream_name(stream)
    inputs, values = _row_inputs(x, known)
    output, moment = to_float(y, "y"), time_ns() if time is None else to_time(time)
    if x is None and known is None:
        # A missing reading or a trend? Only the daemon knows this stream's inputs.
        batch = make_batch(stream, None, output, weight, moment)
        with link.lock:
            link.seal()
            link.queue(batch, {"x": None})
        return
    if weight is None and inputs is known and (inputs is PLAIN or inputs is TREND):
        link.singles += (stream, values[0] if values else None, output, moment)
        return
    weight = None if weight is None else to_float(weight, "weight")
    with link.lock:
        if inputs is not known:
            _note_inputs(link, stream, inputs)
        link.buffer.append_row(stream, inputs, values, output, weight, moment)


def _row_inputs(x: Any, known: Inputs | None) -> tuple[Inputs, list[float]]:
    if x is ABSENT:
        return TREND, []
    if x is None:
        return known or TREND, [np.nan] * len(known or TREND)
    if isinstance(x, _SCALARS):
        return PLAIN, [to_float(x, "x")]
    if type(x) is dict and known and tuple(x) == known:
        try:
            return known, [to_float(value, name) for name, value in x.items()]
        except BadRequest:
            pass  # perhaps columns of one value each
    batch = make_batch("-", x, 0.0, None, 0)
    return batch.inputs, [float(column[0]) for column in batch.x]


def _note_inputs(link: Link, stream: str, inputs: Inputs) -> None:
    known = link.inputs_of.get(stream)
    if known != inputs:
        # The buffer groups by inputs, and the first sample to arrive fixes a stream's inputs.
        if known is not None or len(link.inputs_of) >= _REMEMBERED_STREAMS:
            link.seal()
        if len(link.inputs_of) >= _REMEMBERED_STREAMS:
            link.inputs_of.clear()
        link.inputs_of[stream] = inputs


def digest(chunks: Iterable[bytes]) -> bytes:
    """What tells one job's data from another's under a `once` key."""
    import hashlib  # slow to import, and only `once` needs it

    state = hashlib.sha256()
    for chunk in chunks:
        state.update(chunk)
    return state.digest()[:16]

"""Checks the samples given to `add`: a few go to the buffer, and many straight to the outbox."""

from collections import defaultdict
from collections.abc import Iterable
from time import time_ns
from typing import Any

import msgpack
import numpy as np

from livefit.delivery.callers import Caller
from livefit.delivery.change import PARTIAL, partial_pieces
from livefit.delivery.outbox import Outbox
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
_NO_X: Message = {"x": None}
"""A missing reading, or a sample of a trend: only the daemon knows the stream's inputs."""
_SCALARS = (float, int, np.number)


def add(
    outbox: Outbox, caller: Caller, stream: Any, x: Any, y: Any, weight: Any, time: Any, once: Any
) -> bool:
    """Take samples that `outbox.admit` has made room for. Says whether to `follow_up`."""
    if once is None and type(stream) is str and (y is None or isinstance(y, _SCALARS)):
        _add_row(outbox, caller, stream, x, y, weight, time)
    elif y is ABSENT:
        raise BadRequest("add needs y: add(stream, x, y), or add(stream, y=y) for a trend")
    else:
        times = time_ns() if time is None else to_times(time)
        if time is not None:
            outbox.wall_clock.check(time, times, "time", stream)
        batch = make_batch(stream, None if x is ABSENT else x, y, weight, times)
        if x is None:
            _add_without_x(outbox, batch, once, timed=time is not None)
        else:
            add_batch(outbox, batch, once, timed=time is not None)
    buffered = len(outbox.singles) + outbox.buffer.entry_values
    return (buffered >= outbox.attend_at or not buffered) and outbox.attend()


def add_batch(outbox: Outbox, batch: Batch, once: str | None, timed: bool) -> None:
    """Take a checked batch. `timed` says that its times are data, and not the present moment."""
    if len(batch.y) == 0:
        return
    if once is not None:
        _add_once(outbox, batch, once, timed, {})
    elif len(batch.y) * (len(batch.x) + 1) + 16 * len(batch.streams) < _SMALL_BATCH_VALUES:
        for stream in batch.streams:
            if outbox.inputs_of.get(stream) != batch.inputs:
                _note_inputs(outbox, stream, batch.inputs)
        outbox.buffer.append(outbox.caller(), batch)
    else:
        outbox.queue(partial_pieces([batch]))


def _add_once(outbox: Outbox, batch: Batch, once: str, timed: bool, fields: Message) -> None:
    pieces = (batch if timed else batch._replace(time=0)).pieces()
    content = digest(msgpack.packb(piece.to_request()) for piece in pieces)
    key = {"key": check_text(once, "once"), "digest": content}
    parts = enumerate(batch.pieces())
    outbox.queue((piece, {"once": {**key, "part": at}, **fields}) for at, piece in parts)


def _add_without_x(outbox: Outbox, batch: Batch, once: str | None, timed: bool) -> None:
    if len(batch.y) == 0:
        return
    if once is not None:
        _add_once(outbox, batch, once, timed, _NO_X)
    elif len(batch.streams) == 1 and (known := outbox.inputs_of.get(batch.streams[0])):
        missing = [np.full(len(batch.y), np.nan)] * len(known)
        add_batch(outbox, batch._replace(inputs=known, x=missing), None, timed)
    else:
        pieces = (piece for some in _by_stream(batch) for piece in some.pieces())
        outbox.queue((piece, PARTIAL | _NO_X) for piece in pieces)


def _by_stream(batch: Batch) -> list[Batch]:
    if len(batch.streams) == 1:
        return [batch]
    rows: dict[str, Any] = defaultdict(list)
    for row, stream in enumerate(batch.streams):
        rows[stream].append(row)
    return [batch._replace(streams=[stream]).take(own) for stream, own in rows.items()]


def _add_row(
    outbox: Outbox, caller: Caller, stream: str, x: Any, y: Any, weight: Any, time: Any
) -> None:
    known = outbox.inputs_of.get(stream)
    if known is None:
        check_stream_name(stream)
    inputs, values = _row_inputs(x, known)
    output, moment = to_float(y, "y"), time_ns() if time is None else to_time(time)
    if time is not None and type(time) is not float:
        outbox.wall_clock.check(time, moment, "time", stream)
    if x is None and known is None:
        _add_without_x(outbox, make_batch(stream, None, output, weight, moment), None, True)
    elif weight is None and inputs is known and (inputs is PLAIN or inputs is TREND):
        outbox.singles += (stream, values[0] if values else None, output, moment, caller)
    else:
        weight = None if weight is None else to_float(weight, "weight")
        if inputs is not known:
            _note_inputs(outbox, stream, inputs)
        outbox.buffer.append_row(caller, inputs, stream, (values, output, weight, moment))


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


def _note_inputs(outbox: Outbox, stream: str, inputs: Inputs) -> None:
    with outbox.lock:
        known = outbox.inputs_of.get(stream)
        if known != inputs:
            # The buffer groups by inputs, and the first sample to arrive fixes a stream's inputs.
            if known is not None or len(outbox.inputs_of) >= _REMEMBERED_STREAMS:
                outbox.seal()
            if len(outbox.inputs_of) >= _REMEMBERED_STREAMS:
                outbox.inputs_of.clear()
            outbox.inputs_of[stream] = inputs


def digest(chunks: Iterable[bytes]) -> bytes:
    """What tells one job's data from another's under a `once` key."""
    import hashlib  # slow to import, and only `once` needs it

    state = hashlib.sha256()
    for chunk in chunks:
        state.update(chunk)
    return state.digest()[:16]

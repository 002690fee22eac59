"""Checks the samples given to `add`: a few go to the buffer, and many straight to the outbox."""

from collections.abc import Iterable
from time import time_ns
from typing import Any

import msgpack
import numpy as np

from livefit.delivery.outbox import PARTIAL, Outbox
from livefit.errors import BadRequest
from livefit.values.batch import Batch, make_batch
from livefit.values.floats import to_float
from livefit.values.names import PLAIN, TREND, Inputs, check_stream_name, check_text
from livefit.values.times import to_time, to_times

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "absent"})()
"""An argument that was left out, as opposed to None, which is a missing reading."""

_SMALL_BATCH_VALUES = 8192
_REMEMBERED_STREAMS = 200_000
_SCALARS = (float, int, np.number)


def add(outbox: Outbox, stream: Any, x: Any, y: Any, weight: Any, time: Any, once: Any) -> bool:
    """Take samples that `outbox.admit` has made room for. Says whether to wait for room again."""
    if once is None and type(stream) is str and (y is None or isinstance(y, _SCALARS)):
        _add_row(outbox, stream, x, y, weight, time)
    elif y is ABSENT:
        raise BadRequest("add needs y: add(stream, x, y), or add(stream, y=y) for a trend")
    else:
        times = time_ns() if time is None else to_times(time)
        batch = make_batch(stream, None if x is ABSENT else x, y, weight, times)
        add_batch(outbox, batch, once, timed=time is not None)
    buffered = len(outbox.singles) + outbox.buffer.grouped_values
    return (buffered >= outbox.attend_at or not buffered) and outbox.attend()


def add_batch(outbox: Outbox, batch: Batch, once: str | None, timed: bool) -> None:
    """Take a checked batch. `timed` says that its times are data, and not the present moment."""
    if len(batch.y) == 0:
        return
    if once is not None:
        pieces = (batch if timed else batch._replace(time=0)).pieces()
        content = digest(msgpack.packb(piece.to_request()) for piece in pieces)
        key = {"key": check_text(once, "once"), "digest": content}
        parts = enumerate(batch.pieces())
        outbox.queue((piece, {"once": {**key, "part": at}}) for at, piece in parts)
    elif len(batch.y) * (len(batch.x) + 1) + 16 * len(batch.streams) < _SMALL_BATCH_VALUES:
        with outbox.lock:
            for stream in batch.streams:
                _note_inputs(outbox, stream, batch.inputs)
            outbox.buffer.group_for(batch.inputs, len(batch.y)).append(batch)
    else:
        outbox.queue((piece, PARTIAL) for piece in batch.pieces())


def _add_row(outbox: Outbox, stream: str, x: Any, y: Any, weight: Any, time: Any) -> None:
    known = outbox.inputs_of.get(stream)
    if known is None:
        check_stream_name(stream)
    inputs, values = _row_inputs(x, known)
    output, moment = to_float(y, "y"), time_ns() if time is None else to_time(time)
    if x is None and known is None:
        # A missing reading or a trend? Only the daemon knows this stream's inputs.
        outbox.queue([(make_batch(stream, None, output, weight, moment), {"x": None})])
    elif weight is None and inputs is known and (inputs is PLAIN or inputs is TREND):
        outbox.singles += (stream, values[0] if values else None, output, moment)
    else:
        weight = None if weight is None else to_float(weight, "weight")
        with outbox.lock:
            if inputs is not known:
                _note_inputs(outbox, stream, inputs)
            outbox.buffer.group_for(inputs, 1).append_row(stream, values, output, weight, moment)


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

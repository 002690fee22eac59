"""Checks the samples given to `add`: a few go to the buffer, and many straight to the outbox."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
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
from livefit.values.times import SECOND, to_time, to_times

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "absent"})()
"""An argument that was left out, as opposed to None, which is a missing reading."""

_SMALL_BATCH_VALUES = 8192
_REMEMBERED_STREAMS = 200_000
_NO_X: Message = {"x": None}
"""A missing reading, or a sample of a trend: only the daemon knows the stream's inputs."""
_SCALARS = (float, int, np.number)
_ALWAYS_EXACT = {float, np.float64, np.float32, np.int32, np.uint32, np.int16, np.uint16, np.uint8}
_WIDE_INTEGERS = {int, np.int64, np.uint64}
_MOST_EXACT = 2**53
"""float64 holds every integer up to this size."""
_USUAL_SECONDS = 8e9
"""From 1970 up to this, a time in any form is within range."""
_USUAL_NANOSECONDS = int(_USUAL_SECONDS) * SECOND
_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_NANOSECONDS = np.dtype("datetime64[ns]")
_ARRAY = np.ndarray


def add(
    outbox: Outbox, caller: Caller, stream: Any, x: Any, y: Any, weight: Any, time: Any, once: Any
) -> bool:
    """Take samples that `outbox.admit` has made room for. Says whether to `follow_up`."""
    if once is not None or type(stream) is not str:
        _add_columns(outbox, stream, x, y, weight, time, once)
    elif type(y) is _ARRAY:
        if not (y.shape == (1,) and _add_usual_arrays(outbox, caller, stream, x, y, weight, time)):
            _add_columns(outbox, stream, x, y, weight, time, None)
    elif not _add_usual(outbox, caller, stream, x, y, weight, time):
        if y is None or isinstance(y, _SCALARS):
            _add_row(outbox, caller, stream, x, y, weight, time)
        else:
            _add_columns(outbox, stream, x, y, weight, time, None)
    buffered = len(outbox.singles) + outbox.buffer.entry_values
    return (buffered >= outbox.attend_at or not buffered) and outbox.attend()


def _add_usual(
    outbox: Outbox, caller: Caller, stream: str, x: Any, y: Any, weight: Any, time: Any
) -> bool:
    """Take one sample if it is plainly valid and its stream is known. Says whether it did.

    Each function call would add a quarter to the cost, so floats and ints pass without one.
    """
    if type(y) is not float and not ((type(y) is int and abs(y) < _MOST_EXACT) or _is_exact(y)):
        return False
    if weight is not None and type(weight) is not float and not _is_exact(weight):
        return False
    inputs = outbox.inputs_of.get(stream)
    if type(x) is dict:
        if not inputs or tuple(x) != inputs:
            return False
        for cell in (cells := tuple(x.values())):
            if type(cell) is not float and not (
                (type(cell) is int and abs(cell) < _MOST_EXACT) or _is_exact(cell)
            ):
                return False
        x = (inputs, 1.0 if weight is None else weight) + cells  # noqa: RUF005 - no list is built
        outbox.buffer.entry_values += len(inputs)
    elif inputs is PLAIN:
        if type(x) is not float and not ((type(x) is int and abs(x) < _MOST_EXACT) or _is_exact(x)):
            return False
        if weight is not None:
            x = (PLAIN, weight, x)
    elif inputs is TREND and x is ABSENT:
        x = None if weight is None else (TREND, weight)
    else:
        return False
    if time is None:
        time = time_ns()
    elif type(time) is not float or not 0.0 <= time <= _USUAL_SECONDS:
        time = _single_time(outbox, stream, time)
    outbox.singles += (stream, x, y, time, caller)
    return True


def _add_usual_arrays(
    outbox: Outbox, caller: Caller, stream: str, x: Any, y: Any, weight: Any, time: Any
) -> bool:
    """`_add_usual` for columns of one row. A cell such as None would mean another thing there."""
    if type(x) is _ARRAY and x.shape == (1,) and not x.dtype.hasobject:
        x = x[0]
    if type(weight) is _ARRAY and weight.shape == (1,) and not weight.dtype.hasobject:
        weight = weight[0]
    if time is not None:
        time = time[0] if type(time) is _ARRAY and time.shape == (1,) else time
        is_moment = isinstance(time, datetime | np.datetime64)
        if not (is_moment or (_is_exact(time) and 0 <= time <= _USUAL_SECONDS)):
            return False
    return _add_usual(outbox, caller, stream, x, y[0], weight, time)


def _is_exact(value: Any) -> bool:
    """Whether this is surely a number that float64 holds. `to_float` judges the others."""
    kind = type(value)
    return kind in _ALWAYS_EXACT or (kind in _WIDE_INTEGERS and abs(int(value)) < _MOST_EXACT)


def _single_time(outbox: Outbox, stream: str, time: Any) -> int | float:
    """A checked time as the buffer holds it. The usual forms are read quicker than by `to_time`."""
    value, moment = time, -1
    if type(time) is np.datetime64:
        value = time.item()  # a datetime, or an int if the unit is too fine for one
        if type(value) is int and time.dtype == _NANOSECONDS:
            moment = value
    if type(value) is datetime:
        since = value - (_NAIVE_EPOCH if value.tzinfo is None else _EPOCH)
        moment = (since.days * 86_400 + since.seconds) * SECOND + since.microseconds * 1000
    elif type(time) is int and 0 <= time <= _USUAL_SECONDS:
        return time * SECOND
    elif value is time and _is_exact(time):
        return seconds if 0.0 <= (seconds := float(time)) <= _USUAL_SECONDS else to_time(time)
    if not 0 <= moment <= _USUAL_NANOSECONDS:
        moment = to_time(time)
    outbox.wall_clock.check(time, moment, "time", stream)
    return moment


def _add_columns(
    outbox: Outbox, stream: Any, x: Any, y: Any, weight: Any, time: Any, once: Any
) -> None:
    if y is ABSENT:
        raise BadRequest("add needs y: add(stream, x, y), or add(stream, y=y) for a trend")
    times = time_ns() if time is None else to_times(time)
    if time is not None:
        outbox.wall_clock.check(time, times, "time", stream)
    batch = make_batch(stream, None if x is ABSENT else x, y, weight, times)
    if x is None:
        _add_without_x(outbox, batch, once, timed=time is not None)
    else:
        add_batch(outbox, batch, once, timed=time is not None)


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
        return
    row = (inputs, 1.0 if weight is None else to_float(weight, "weight"), *values)
    if inputs is not known:
        _note_inputs(outbox, stream, inputs)
    outbox.buffer.entry_values += len(inputs)
    # A bare number where it will do, since one row among them slows the gathering of them all.
    is_bare = weight is None and (inputs is PLAIN or inputs is TREND)
    outbox.singles += (
        stream,
        (values[0] if values else None) if is_bare else row,
        output,
        moment,
        caller,
    )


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

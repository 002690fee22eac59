"""The blocking client."""

import functools
from collections.abc import Callable, Iterator
from time import monotonic, sleep, time_ns
from typing import Any, Concatenate, Self, Unpack

from livefit.calls import Call, Calls, P
from livefit.delivery import adding
from livefit.delivery.adding import ABSENT
from livefit.delivery.callers import noted_thread, this_thread
from livefit.delivery.connection import T
from livefit.frames import mapping as frames
from livefit.frames.mapping import FrameMapping, Label, XColumns, YColumns
from livefit.results.fit import Fit
from livefit.values.names import PLAIN, TREND
from livefit.values.options import FitOptions
from livefit.values.times import SECOND, Duration, to_duration


def _blocking(call: Call[P, T]) -> Callable[Concatenate[Calls, P], T]:
    @functools.wraps(call, assigned=["__doc__", "__annotations__"])
    def method(self: Calls, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._connection.run(call(self, *args, **kwargs))

    return method


class Client(Calls):
    """Feeds and queries a daemon. Safe to share between threads, to fork and to pickle."""

    def add(
        self,
        stream: Any,
        x: Any = ABSENT,
        y: Any = ABSENT,
        *,
        weight: Any = None,
        time: Any = None,
        once: str | None = None,
    ) -> None:
        """Add one sample or many. With no `x`, the stream is a trend against time.

        The samples are copied and sent in the background; `flush` waits for the daemon's disk.
        """
        outbox, thread = self._outbox, noted_thread()
        if type(y) is float and time is weight is once is None and type(stream) is str:
            # Even one more function call would halve the rate of the commonest use.
            inputs = outbox.inputs_of.get(stream)
            if thread and (
                (inputs is PLAIN and type(x) is float) or (inputs is TREND and x is ABSENT)
            ):
                singles = outbox.singles
                singles += (stream, x if inputs else None, y, time_ns(), thread)
                if len(singles) >= outbox.attend_at and outbox.attend():
                    self._connection.run(outbox.follow_up())
                return
        if outbox.gated:
            self._connection.run(outbox.admit())
        if adding.add(outbox, thread or this_thread(), stream, x, y, weight, time, once):
            self._connection.run(outbox.follow_up())

    def add_frame(
        self,
        frame: Any,
        stream: str,
        *,
        x: XColumns = None,
        y: YColumns,
        time: Label | None = None,
        weight: Label | None = None,
        once: str | None = None,
    ) -> None:
        """Add the rows of a pandas or Polars DataFrame, or of an Arrow Table or RecordBatch.

        `stream` may hold `{column}`, and `{y}` for the name of each y column. The other arguments
        name columns; `x` may also map the names of inputs to columns.
        """
        mapping = FrameMapping(stream, x, y, time, weight)
        samples = mapping.samples(frame, clock=self._outbox.wall_clock)
        self._connection.run(frames.add(self._outbox, mapping, samples, once))

    def watch(
        self, pattern: str = "*", *, every: Duration = 1.0, **options: Unpack[FitOptions]
    ) -> Iterator[Fit]:
        """Every matching fit, and from then on those that changed, looking each `every`."""
        seconds, mark = to_duration(every, "every") / SECOND, None
        while True:
            due = monotonic() + seconds
            fits, mark, _ = self.changes(pattern, since=mark, **options)
            yield from fits
            sleep(max(0.0, due - monotonic()))

    breaks = _blocking(Calls._breaks)
    changes = _blocking(Calls._changes)
    check = _blocking(Calls._check)
    close = _blocking(Calls._close)
    configure = _blocking(Calls._configure)
    connect = _blocking(Calls._connect)
    cursor = _blocking(Calls._cursor)
    delete = _blocking(Calls._delete)
    drop = _blocking(Calls._drop)
    export = _blocking(Calls._export)
    fit = _blocking(Calls._fit)
    fits = _blocking(Calls._fits)
    flush = _blocking(Calls._flush)
    forecast = _blocking(Calls._forecast)
    forecasts = _blocking(Calls._forecasts)
    history = _blocking(Calls._history)
    merge = _blocking(Calls._merge)
    relate = _blocking(Calls._relate)
    rolling = _blocking(Calls._rolling)
    samples = _blocking(Calls._samples)
    score = _blocking(Calls._score)
    settings = _blocking(Calls._settings)
    settings_of = _blocking(Calls._settings_of)
    status = _blocking(Calls._status)
    streams = _blocking(Calls._streams)
    submit = _blocking(Calls._submit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

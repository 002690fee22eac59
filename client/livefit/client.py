"""The blocking client."""

import functools
from collections.abc import Callable, Iterator
from time import monotonic, sleep, time_ns
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from livefit.calls import Calls
from livefit.delivery import adding
from livefit.delivery.adding import ABSENT
from livefit.delivery.connection import Steps
from livefit.frames import mapping as frames
from livefit.frames.mapping import FrameMapping, Label, XColumns, YColumns
from livefit.results.fit import Fit
from livefit.values.names import PLAIN, TREND
from livefit.values.options import FitOptions
from livefit.values.times import SECOND, Duration, to_duration

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    call: Callable[Concatenate[Calls, P], Steps[T]],
) -> Callable[Concatenate[Calls, P], T]:
    @functools.wraps(call, assigned=["__doc__", "__annotations__"])
    def method(self: Calls, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._link.run(call(self, *args, **kwargs))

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
        link = self._link
        if type(y) is float and time is weight is once is None and type(stream) is str:
            # Even one more function call would halve the rate of the commonest use.
            inputs = link.inputs_of.get(stream)
            if (inputs is PLAIN and type(x) is float) or (inputs is TREND and x is ABSENT):
                singles = link.singles
                singles += (stream, x if inputs else None, y, time_ns())
                if len(singles) >= link.attention and link.attend():
                    link.run(link.wait_for_room())
                return
        if link.gated:
            link.run(link.admit())
        if adding.add(link, stream, x, y, weight, time, once):
            link.run(link.wait_for_room())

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
        self._link.run(frames.add(self._link, mapping, mapping.samples(frame), once))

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

    changes = _blocking(Calls._changes)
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
    history = _blocking(Calls._history)
    merge = _blocking(Calls._merge)
    relate = _blocking(Calls._relate)
    samples = _blocking(Calls._samples)
    settings = _blocking(Calls._settings)
    settings_of = _blocking(Calls._settings_of)
    status = _blocking(Calls._status)
    streams = _blocking(Calls._streams)
    submit = _blocking(Calls._submit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""The client for asyncio."""

import functools
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from time import monotonic, time_ns
from typing import TYPE_CHECKING, Any, Concatenate, Self, Unpack

from livefit.calls import Call, Calls, P
from livefit.delivery import adding
from livefit.delivery.adding import ABSENT
from livefit.delivery.callers import Caller, adding_task
from livefit.delivery.connection import Connection, Steps, T
from livefit.frames import mapping as frames
from livefit.frames.mapping import FrameMapping, Label, XColumns, YColumns
from livefit.results.fit import Fit
from livefit.values.names import PLAIN, TREND
from livefit.values.options import FitOptions
from livefit.values.times import SECOND, Duration, to_duration

if TYPE_CHECKING:
    import asyncio

_TURN_SECONDS = 0.005

_sleepers: "dict[tuple[asyncio.AbstractEventLoop, int], set[asyncio.Future[None]]]" = {}


async def _run(connection: Connection, steps: Steps[T]) -> T:
    try:
        while True:
            seconds = next(steps)
            if connection.fd is not None:
                await _until_readable(connection.fd, seconds)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        steps.close()


async def _until_readable(fd: int, seconds: float) -> None:
    import asyncio  # already loaded by whoever awaits, and slow to import for everyone else

    loop = asyncio.get_running_loop()
    # A loop allows one reader for a descriptor, so the tasks of one client share it.
    sleepers = _sleepers.setdefault((loop, fd), set())
    if not sleepers:
        loop.add_reader(fd, _wake, sleepers)
    future = loop.create_future()
    sleepers.add(future)
    timer = loop.call_later(seconds, _wake, sleepers)
    try:
        await future
    finally:
        timer.cancel()
        sleepers.discard(future)
        if not sleepers:
            loop.remove_reader(fd)
            del _sleepers[loop, fd]


def _wake(sleepers: "set[asyncio.Future[None]]") -> None:
    for future in sleepers:
        if not future.done():
            future.set_result(None)


def _claim() -> Caller:
    """From now on this task hears of its own refusals, and not of its parent's."""
    current_task = sys.modules["asyncio"].current_task  # an import statement would slow each add
    task = adding_task.get()
    if task is None or current_task(task.get_loop()) is not task:
        adding_task.set(task := current_task())
    return task


def _awaited(call: Call[P, T]) -> Callable[Concatenate[Calls, P], Coroutine[Any, Any, T]]:
    @functools.wraps(call, assigned=["__doc__", "__annotations__"])
    async def method(self: Calls, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _run(self._connection, call(self, *args, **kwargs))

    return method


class AsyncClient(Calls):
    """`Client` with every method awaited. It never blocks the event loop on the daemon."""

    _turn_ends = 0.0
    _caller = staticmethod(adding_task.get)

    async def add(
        self,
        stream: Any,
        x: Any = ABSENT,
        y: Any = ABSENT,
        *,
        weight: Any = None,
        time: Any = None,
        once: str | None = None,
    ) -> None:
        """Add one sample or many, as `Client.add` does."""
        outbox, task = self._outbox, _claim()
        quick = type(y) is float and time is weight is once is None and type(stream) is str
        inputs = outbox.inputs_of.get(stream) if quick else None
        if (inputs is PLAIN and type(x) is float) or (inputs is TREND and x is ABSENT):
            outbox.singles += (stream, x if inputs else None, y, time_ns(), task)
            must_wait = len(outbox.singles) >= outbox.attend_at and outbox.attend()
        else:
            if outbox.gated:
                await _run(self._connection, outbox.admit())
            must_wait = adding.add(outbox, task, stream, x, y, weight, time, once)
        if must_wait:
            await _run(self._connection, outbox.follow_up())
        if monotonic() > self._turn_ends:
            # An add seldom has to wait, so a loop of them would starve every other task.
            import asyncio

            await asyncio.sleep(0)
            self._turn_ends = monotonic() + _TURN_SECONDS

    async def add_frame(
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
        """Add the rows of a data frame, as `Client.add_frame` does. A thread converts them."""
        import asyncio

        mapping = FrameMapping(stream, x, y, time, weight)
        samples = await asyncio.to_thread(mapping.samples, frame, clock=self._outbox.wall_clock)
        _claim()
        await _run(self._connection, frames.add(self._outbox, mapping, samples, once))

    async def watch(
        self, pattern: str = "*", *, every: Duration = 1.0, **options: Unpack[FitOptions]
    ) -> AsyncIterator[Fit]:
        """Every matching fit, and from then on those that changed. Use with `async for`."""
        import asyncio

        seconds, mark = to_duration(every, "every") / SECOND, None
        while True:
            fits, mark, _ = await self.changes(pattern, since=mark, **options)
            for fit in fits:
                yield fit
            await asyncio.sleep(seconds)

    breaks = _awaited(Calls._breaks)
    changes = _awaited(Calls._changes)
    check = _awaited(Calls._check)
    close = _awaited(Calls._close)
    configure = _awaited(Calls._configure)
    connect = _awaited(Calls._connect)
    cursor = _awaited(Calls._cursor)
    delete = _awaited(Calls._delete)
    drop = _awaited(Calls._drop)
    export = _awaited(Calls._export)
    fit = _awaited(Calls._fit)
    fits = _awaited(Calls._fits)
    flush = _awaited(Calls._flush)
    forecast = _awaited(Calls._forecast)
    forecasts = _awaited(Calls._forecasts)
    history = _awaited(Calls._history)
    merge = _awaited(Calls._merge)
    relate = _awaited(Calls._relate)
    rolling = _awaited(Calls._rolling)
    samples = _awaited(Calls._samples)
    score = _awaited(Calls._score)
    settings = _awaited(Calls._settings)
    settings_of = _awaited(Calls._settings_of)
    status = _awaited(Calls._status)
    streams = _awaited(Calls._streams)
    submit = _awaited(Calls._submit)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

"""Every call of a client, written once as steps that `Client` and `AsyncClient` carry out."""

import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, Self, Unpack

from livefit.delivery import adding
from livefit.delivery.callers import Caller, this_thread
from livefit.delivery.change import PARTIAL, Change
from livefit.delivery.connection import CONNECTED, Connection, Steps, T
from livefit.delivery.keyfile import KeyPath, read_client_key
from livefit.delivery.ledger import Receipt
from livefit.delivery.outbox import Outbox
from livefit.delivery.wall_clock import check_span
from livefit.errors import BadRequest, shown
from livefit.results.checks import CheckOptions
from livefit.results.fit import Fit
from livefit.results.forecast import Forecast
from livefit.results.outlook import Side
from livefit.results.predictions import add_predictions
from livefit.results.score import Score
from livefit.results.stencil import collector_paused, filled
from livefit.results.table import Table
from livefit.values.batch import Batch
from livefit.values.names import check_text
from livefit.values.options import FitOptions, Message, ScoreOptions, SpanOptions, plain, to_request
from livefit.values.times import Duration, Time

DEFAULT_ENDPOINT = "tcp://127.0.0.1:7470"

P = ParamSpec("P")
Call = Callable[Concatenate["Calls", P], Steps[T]]


def _checked(op: str, allowed: type, options: Mapping[str, Any], **fields: Any) -> Message:
    request = to_request(op, allowed, options, **fields)
    if "start" in request or "end" in request:
        check_span({**fields, **options})
    return request


_request = partial(_checked, allowed=SpanOptions, options={})  # for a call with no options


def _checked_fit(fit: object) -> Fit:
    if not isinstance(fit, Fit):
        raise BadRequest(f"fit must be a Fit, as from Fit.from_json, not a {type(fit).__name__}")
    return fit


class Cursor(NamedTuple):
    """A stored position, compared and moved in the same commit as the change that carries it."""

    key: str
    expected: bytes | None
    value: bytes


class StoredCursor(NamedTuple):
    value: bytes | None
    """None if there is none, or if all the streams that it fed have been dropped."""
    dropped: int
    """How many of the streams that it fed have been dropped."""


class ChangedFits(NamedTuple):
    fits: list[Fit]
    mark: Any
    """Pass this as `since` to get what changes next."""
    complete: bool
    """Whether `fits` holds every matching stream, so that any other is gone."""


class Calls:
    _caller: Callable[[], Caller] = staticmethod(this_thread)

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        timeout: float = 10.0,
        key: KeyPath | Literal[False] | None = None,
    ) -> None:
        """Connects on first use.

        `endpoint` defaults to LIVEFIT_ENDPOINT, then tcp://127.0.0.1:7470. `key` is the path of a
        file from `livefit keygen`, and defaults to LIVEFIT_KEY; False uses none.
        """
        if not isinstance(timeout, int | float) or not 0 < timeout < 1e9:
            raise BadRequest("timeout must be a positive, finite number of seconds")
        self.endpoint = endpoint or os.environ.get("LIVEFIT_ENDPOINT") or DEFAULT_ENDPOINT
        if not self.endpoint.startswith(("tcp://", "ipc://")):
            raise BadRequest(f"{self.endpoint!r} is not an endpoint such as {DEFAULT_ENDPOINT}")
        key = os.environ.get("LIVEFIT_KEY") if key is None else key
        self._key = os.path.abspath(key) if key else False
        self._connection = Connection(self.endpoint, timeout, read_client_key(key) if key else None)
        self._outbox = Outbox(self._connection, self._caller)
        weakref.finalize(self, setattr, self._outbox, "discarded", True).atexit = False

    def __getstate__(self) -> dict[str, Any]:
        return {"endpoint": self.endpoint, "timeout": self._connection.timeout, "key": self._key}

    def __setstate__(self: Self, settings: dict[str, Any]) -> None:
        Calls.__init__(self, **settings)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.endpoint!r})"

    def _connect(self, timeout: float | None = None) -> Steps[None]:
        """Wait until a daemon is there. Other calls connect by themselves."""
        return self._connection.wait(lambda: self._connection.state is CONNECTED, timeout)

    def _submit(self, batch: Batch, cursor: Cursor | None = None) -> Steps[Change]:
        """Send a batch as one change, whose `reply` is set once it is on disk. For feeders.

        Samples that the reply lists under `no_room` are held, and count in a later receipt.
        """
        yield from self._outbox.admit()
        fields = {"cursor": cursor._asdict()} if cursor else PARTIAL
        [change] = self._outbox.queue([(batch, fields)]).values()
        if self._outbox.attend():
            yield from self._outbox.follow_up()
        return change

    def _cursor(self, key: str) -> Steps[StoredCursor]:
        """The stored position under `key`."""
        reply = yield from self._outbox.query({"op": "cursor", "key": key})
        return StoredCursor(reply["value"], reply["dropped"])

    def _flush(self, timeout: float | None = None) -> Steps[Receipt]:
        """Wait until everything added is on the daemon's disk. `timeout` outranks the client's."""
        return self._outbox.flush(timeout)

    def _close(self) -> Steps[None]:
        """Flush, then disconnect."""
        return self._outbox.close()

    def _fit(self, stream: str, **options: Unpack[FitOptions]) -> Steps[Fit]:
        """The least-squares fit of a stream, over all time unless a span is given."""
        reply = yield from self._outbox.query(_checked("fit", FitOptions, options, stream=stream))
        return Fit.from_dict(reply["fit"])

    def _forecast(
        self, stream: str, *, level: float | None = None, **span: Unpack[SpanOptions]
    ) -> Steps[Forecast]:
        """What a stream's y will do next. A span limits what it looks at, and `end` is its now."""
        request = _checked("forecast", SpanOptions, span, stream=stream, level=level)
        return Forecast.from_dict((yield from self._outbox.query(request))["forecast"])

    def _forecasts(
        self,
        pattern: str | Sequence[str] = "*",
        *,
        level: float | None = None,
        **span: Unpack[SpanOptions],
    ) -> Steps[list[Forecast]]:
        """The forecast of each matching stream, in order of name."""
        request = _checked("forecasts", SpanOptions, span, pattern=pattern, level=level)
        return Forecast.adopting((yield from self._outbox.query(request))["forecasts"])

    def _fits(
        self,
        pattern: str | Sequence[str] = "*",
        *,
        crossing: float | None = None,
        side: Side | None = None,
        sort: str | None = None,
        limit: int | None = None,
        **options: Unpack[FitOptions],
    ) -> Steps[Table]:
        """One row for each matching stream. `sort` names a column; "-slope" descends."""
        fields = {"crossing": crossing, "side": side, "sort": sort, "limit": limit}
        return self._table(_checked("fits", FitOptions, options, pattern=pattern, **fields))

    def _changes(
        self, pattern: str = "*", *, since: Any = None, **options: Unpack[FitOptions]
    ) -> Steps[ChangedFits]:
        """The fits that changed since an earlier call's `mark`."""
        request = _checked("changes", FitOptions, options, pattern=pattern, since=since)
        reply = yield from self._outbox.query(request | {"stencils": True})
        with collector_paused():
            for stencil in reply["stencils"]:
                reply["fits"] += filled(stencil["first"], stencil["columns"], stencil["count"])
            fits = Fit.adopting(sorted(reply["fits"], key=itemgetter("stream")))
        return ChangedFits(fits, reply["mark"], reply["complete"])

    def _relate(
        self,
        y: str,
        x: str | Sequence[str],
        *,
        every: Duration,
        shift: Duration | Mapping[str, Duration] | None = None,
        increase: bool | str | Sequence[str] = False,
        min_samples: int = 1,
        **options: Unpack[FitOptions],
    ) -> Steps[Fit]:
        """Fit stream `y` against the streams `x`, on their means in each interval of `every`.

        `shift` is added to the times of `y`, or of each stream that it names. `increase` takes a
        meter's increase in place of its mean, for `y` or for the streams that it names.
        """
        fields: Message = {"y": y, "x": x, "every": every, "shift": shift}
        fields |= {"min_samples": min_samples, "increase": increase or None}
        reply = yield from self._outbox.query(_checked("relate", FitOptions, options, **fields))
        return Fit.from_dict(reply["fit"])

    def _score(
        self, stream: str, fit: Fit | None = None, **options: Unpack[ScoreOptions]
    ) -> Steps[Any]:
        """How a fit does on a span: a `Score`, or for a pattern a `Table` with a row for each.

        In place of a fit, `baseline=(start, end)` fits each stream there, with the other options.
        The span is then all that follows the baseline, unless one is given.
        """
        request = _checked("score", ScoreOptions, options, stream=stream)
        if fit is not None:
            request = {"level": _checked_fit(fit).level, **request, "fit": vars(fit)}
        table = yield from self._table(request)
        return table if "*" in stream else Score.from_row(next(iter(table)))

    def _rolling(
        self,
        stream: str,
        window: int | Duration | None = None,
        every: int | Duration | None = None,
        **options: Unpack[FitOptions],
    ) -> Steps[Table]:
        """The fit of a `window` that moves by `every`: counts or durations. With none, it expands.

        In history a window takes whole buckets, and its `start` and `end` say which.
        """
        fields = {"stream": stream, "window": window, "every": every}
        return self._table(_checked("rolling", FitOptions, options, **fields))

    def _breaks(self, stream: str, **options: Unpack[FitOptions]) -> Steps[Table]:
        """The fit of each steady stretch. Each `start` but the first is when something changed."""
        return self._table(_checked("breaks", FitOptions, options, stream=stream))

    def _check(
        self, pattern: str | Sequence[str] = "*", **options: Unpack[CheckOptions]
    ) -> Steps[Table]:
        """Each stream's state under its limits, and the reason, worst first."""
        return self._table(_checked("check", CheckOptions, options, pattern=pattern))

    def _samples(
        self,
        stream: str,
        *,
        fit: Fit | None = None,
        partial: bool = False,
        **span: Unpack[SpanOptions],
    ) -> Steps[Table]:
        """The kept rows in a span, oldest first, with the predictions and residuals of any `fit`.

        The table's `omitted` counts the samples that lie only in history. Unless `partial` says
        that this is expected, there is a warning too.
        """
        reply = yield from self._outbox.query(_checked("samples", SpanOptions, span, stream=stream))
        table = Table.from_wire(reply["columns"], reply["omitted"])
        if fit is not None:
            add_predictions(table, _checked_fit(fit))
        if table.omitted and not partial:
            warnings.warn(
                f"{table.omitted:,} older samples of {shown(stream)} are summed in its history, "
                f"and are not among these {len(table):,} rows; see history(), or pass partial=True",
                stacklevel=4,
            )
        return table

    def _history(self, stream: str, **span: Unpack[SpanOptions]) -> Steps[Table]:
        """The buckets of older samples in a span: their times, counts and means."""
        return self._table(_checked("history", SpanOptions, span, stream=stream))

    def _streams(self, pattern: str = "*") -> Steps[Table]:
        """The names, sizes, ages and skip counts of the matching streams."""
        return self._table(_request("streams", pattern=pattern))

    def _status(self) -> Steps[Message]:
        """The daemon's health and limits."""
        reply = yield from self._outbox.query({"op": "status"})
        return dict(reply["status"])

    def _settings(self, stream: str) -> Steps[Message]:
        """The settings that a stream of this name has, or would have."""
        return (yield from self._settings_of([stream]))[0]

    def _settings_of(self, streams: Sequence[str]) -> Steps[list[Message]]:
        """`settings` for each of many names, in one request."""
        reply = yield from self._outbox.query(_request("settings", streams=streams))
        return list(reply["settings"])

    def _configure(
        self,
        /,
        pattern: str | Sequence[str],
        *,
        force: bool = False,
        until_dropped: bool = False,
        **settings: Any,
    ) -> Steps[int]:
        """Store settings for matching streams, present and future. Returns how many changed.

        With `until_dropped`, the patterns are plain names, and the settings go with the stream.
        """
        request = _request("configure", pattern=pattern, force=force)
        request |= {"until_dropped": True} if until_dropped else {}
        request["settings"] = {name: plain(value, name) for name, value in settings.items()}
        return int((yield from self._outbox.change(request))["changed"])

    def _delete(
        self, stream: str, *, start: Time | None = None, end: Time | None = None
    ) -> Steps[int]:
        """Remove the samples in a span. Returns how many there were."""
        request = _request("delete", stream=stream, start=start, end=end)
        return int((yield from self._outbox.change(request))["deleted"])

    def _drop(self, pattern: str) -> Steps[int]:
        """Remove the matching streams. Returns how many there were."""
        reply = yield from self._outbox.change(_request("drop", pattern=pattern))
        return int(reply["dropped"])

    def _export(self, pattern: str = "*") -> Steps[bytes]:
        """The whole state of the matching streams, for `merge`."""
        reply = yield from self._outbox.query(_request("export", pattern=pattern))
        return bytes(reply["data"])

    def _merge(
        self,
        data: bytes,
        *,
        once: str | None = None,
        replace: bool = False,
        force: bool = False,
        cursor: Cursor | None = None,
    ) -> Steps[int]:
        """Add exported streams. Returns how many were merged.

        A later export of a source that was merged before needs `replace`, which swaps that
        source's samples and keeps all others.
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise BadRequest("merge needs the bytes that export returned")
        request: Message = {"op": "merge", "data": bytes(data), "replace": replace}
        if force:
            request["force"] = True
        if once is not None:
            request["once"] = {"key": check_text(once, "once"), "digest": adding.digest([data])}
        if cursor is not None:
            request["cursor"] = cursor._asdict()
        return int((yield from self._outbox.change(request)).get("merged", 0))

    def _table(self, request: Message) -> Steps[Table]:
        reply = yield from self._outbox.query(request)
        return Table.from_wire(reply["columns"], reply.get("omitted", 0))

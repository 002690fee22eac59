"""The requests of docs/protocol.md as typed structs, each decoded and checked in one call."""

import sys
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Union

import msgspec
from msgspec import UNSET, Meta, Struct

from livefit.errors import BadRequest, shown
from livefit.results.outlook import Side
from livefitd import decoding
from livefitd.queries.change.references import GivenFit
from livefitd.queries.checking.slopes import Range
from livefitd.server.roles import ADMIN, READ, WRITE
from livefitd.stats.choices import Choices, Level
from livefitd.streams.spans import ZonedSpan, to_span

_LAST = Meta(description='a count above 0, a duration such as "15m", or "run"')
_LENGTH = Meta(description='a count, or a duration such as "7d"')
_FINITE = Meta(ge=-sys.float_info.max, le=sys.float_info.max, description="a finite number")
_Crossing = Annotated[float, _FINITE]
_Side = Annotated[Side, Meta(description='"floor" or "ceiling"')]
_Limit = Annotated[int, Meta(ge=0, description="a whole number of at least 0")]
_Patterns = Annotated[str | tuple[str, ...], Meta(description="a pattern, or a list of them")]
_SlopeRange = Annotated[Range, Meta(description="[low, high], or [low, high, true] to invert it")]


def _op(name: str) -> str:
    return name.removesuffix("Request").lower()


class Request(Struct, tag_field="op", tag=_op, forbid_unknown_fields=True, kw_only=True):
    role: ClassVar[int] = READ
    times: ClassVar[tuple[str, ...]] = ()
    """The fields that may hold msgpack timestamps."""
    id: Any = None
    reply: bool = True


class After(Struct):
    producer: bytes
    seq: int


class Reading(Request, kw_only=True):
    after: After | None = None


class Writing(Request, kw_only=True):
    role: ClassVar[int] = WRITE
    producer: bytes | None = None
    seq: int | None = None
    confirmed: int = 0
    hurry: bool = True


class Spanning(Reading, kw_only=True):
    times: ClassVar[tuple[str, ...]] = ("start", "end")
    last: Annotated[Annotated[int, Meta(gt=0, lt=2**62)] | str, _LAST] | None = None
    start: Any = None
    end: Any = None
    tz: str | None = None

    def span(self, now: int) -> ZonedSpan:
        return to_span(self.last, self.start, self.end, now, self.tz)


if TYPE_CHECKING:
    _WithChoices = Spanning
else:  # a struct cannot inherit fields from two others
    _fields = [(each.name, each.type, each.default) for each in msgspec.structs.fields(Choices)]
    _WithChoices = msgspec.defstruct("_WithChoices", _fields, bases=(Spanning,), kw_only=True)


class Fitting(_WithChoices):
    def choices(self) -> Choices:
        return msgspec.convert(self, Choices, from_attributes=True)


class FitRequest(Fitting):
    stream: str


class FitsRequest(Fitting):
    pattern: _Patterns = "*"
    crossing: _Crossing | None = None
    side: _Side | None = None
    sort: str = "stream"
    limit: _Limit = 2**62


class ForecastRequest(Spanning):
    stream: str
    level: Level = 0.95


class ForecastsRequest(Spanning):
    pattern: _Patterns = "*"
    level: Level = 0.95


class Mark(Struct):
    epoch: str
    number: int
    start: int


class ChangesRequest(Fitting):
    pattern: str = "*"
    since: Mark | None = None
    stencils: bool = False


class RelateRequest(Fitting):
    y: str
    x: Annotated[str | tuple[str, ...], Meta(description="a stream's name or a list of them")]
    every: Annotated[int | float | str, Meta(description="a duration")]
    shift: Any = 0
    increase: Annotated[bool | str | tuple[str, ...], Meta(description="true, or names")] = False
    min_samples: Annotated[int, Meta(ge=1, description="a whole number of at least 1")] = 1

    def streams(self) -> list[str]:
        """y, then each x."""
        return [self.y, self.x] if isinstance(self.x, str) else [self.y, *self.x]


class ScoreRequest(Fitting):
    stream: str
    fit: GivenFit | None = None
    baseline: Annotated[tuple[Any, Any], Meta(description="a start and an end")] | None = None


class RollingRequest(Fitting):
    stream: str
    window: Annotated[int | str, _LENGTH] | None = None
    every: Annotated[int | str, _LENGTH] | None = None


class BreaksRequest(Fitting):
    stream: str


class CheckRequest(Fitting):
    """The settings' own parsers check the limits."""

    pattern: _Patterns = "*"
    limit: _Limit = 2**62
    limited: bool = False
    reasons: bool = True
    sketch: bool = False
    floor: Any = None
    ceiling: Any = None
    warn_within: Any = None
    crit_within: Any = None
    stale: Any = None
    baseline: Any = None
    recent: Any = None
    tolerance: Any = None
    crossing: _Crossing | None = None
    side: _Side | None = None
    warn_age: Any = None
    warn_slope: _SlopeRange | None = None
    crit_slope: _SlopeRange | None = None
    per: str = "1s"


class SamplesRequest(Spanning):
    stream: str


class HistoryRequest(Spanning):
    stream: str


class StreamsRequest(Reading):
    pattern: str = "*"


class SettingsRequest(Reading):
    streams: list[Any]


class ExportRequest(Reading):
    pattern: str = "*"


class CursorRequest(Reading):
    key: str


class StatusRequest(Reading):
    pass


class HelloRequest(Writing):
    pass


class FlushRequest(Writing):
    pass


class GoodbyeRequest(Writing):
    producer: bytes


class CursorStep(Struct):
    key: str
    value: bytes
    expected: bytes | None = None


class Once(Struct):
    key: str
    digest: bytes
    part: int = 0


class Resumable(Writing, kw_only=True):
    cursor: CursorStep | None = None
    once: Once | None = None


class AddRequest(Resumable):
    """`make_batch` checks the samples, as it does in the client."""

    times: ClassVar[tuple[str, ...]] = ("time",)
    stream: Any
    y: Any
    x: Any = UNSET
    weight: Any = None
    time: Any = None
    time_ns: Annotated[int | bytes, Meta(description="a whole number or bytes")] | None = None
    index: bytes | None = None
    partial: bool = False


class MergeRequest(Resumable):
    data: bytes
    replace: bool = False
    force: bool = False


class Administering(Writing):
    role: ClassVar[int] = ADMIN


class ConfigureRequest(Administering):
    pattern: _Patterns
    settings: dict[str, Any]
    force: bool = False
    until_dropped: bool = False


class DeleteRequest(Administering):
    times: ClassVar[tuple[str, ...]] = ("start", "end")
    stream: str
    start: Any = None
    end: Any = None


class DropRequest(Administering):
    pattern: str


class Malformed(Writing):
    """What could be read of a wrong request. It still gets its reply and uses up its number."""

    kind: Any = Reading
    problem: str = ""


KINDS = {
    _op(name): kind
    for name, kind in list(vars().items())
    if name.endswith("Request") and kind not in (Request, BadRequest)
}
"""Each op's struct."""
_DECODER = msgspec.msgpack.Decoder(Union[*KINDS.values()])


def read_request(data: bytes | memoryview) -> Request:
    decoding.check_limits(data, "a request")
    try:
        request: Request = _DECODER.decode(data)
    except decoding.UNDECODABLE:
        request = _read_slowly(decoding.to_map(data, "a request"))
    for name in request.times:
        value = getattr(request, name)
        if type(value) is datetime or (type(value) is list and datetime in map(type, value)):
            setattr(request, name, decoding.exact_times(data, name))
    return request


def _read_slowly(fields: dict[Any, Any]) -> Request:
    """Read a request that is wrong, or that gives nil for a field to mean its default."""
    op = fields.pop("op", None)
    kind: type[Request] | None = KINDS.get(op) if type(op) is str else None
    try:
        if kind is None:
            raise BadRequest(f"there is no op {shown(op)}; there are {', '.join(KINDS)}")
        return decoding.to_struct(fields, kind, op)
    except BadRequest as error:
        malformed, problem = Malformed(), str(error)
    with suppress(BadRequest):
        numbering = {name: fields.get(name) for name in ("producer", "seq", "confirmed")}
        malformed = decoding.to_struct(numbering, Malformed, "")
    malformed.id, malformed.reply = fields.get("id"), fields.get("reply") is not False
    malformed.kind, malformed.problem = kind or Reading, problem
    return malformed

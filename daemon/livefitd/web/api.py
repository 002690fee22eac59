"""The stable API of docs/api.md: the wire's fields in, and what a command's --json prints out."""

from collections.abc import Callable
from typing import Any, NamedTuple

from starlette.datastructures import QueryParams

from livefit import BadRequest, Client, Refused
from livefit.errors import shown
from livefit.results.checks import CheckOptions
from livefit.values.options import FitOptions, SpanOptions
from livefitd.views.answers import answer_check, answer_fit, answer_fits, answer_forecasts
from livefitd.views.threshold import Threshold
from livefitd.views.verdict import report_fields, unknown_fields
from livefitd.web.query import fields_of, threshold_of

_Fields = dict[str, Any]


def answer(client: Client, op: str, query: QueryParams) -> Any:
    if op not in _OPS:
        raise Refused(f"there is no op {shown(op)}; there are {', '.join(_OPS)}", "unknown_op")
    ask, known = _OPS[op]
    fields, threshold = fields_of(query, dict.fromkeys(known)), threshold_of(query)
    if fields.pop("side", None) and threshold is None:
        raise BadRequest("side needs crossing")
    if "stream" in known and "stream" not in fields:
        raise BadRequest(f"{op} needs a stream, as in {op}?stream=tank")
    fields.pop("crossing", None)
    return ask(client, fields.pop("stream", None) or fields.pop("pattern", "*"), threshold, fields)


def _fit(client: Client, stream: str, threshold: Threshold | None, fields: _Fields) -> Any:
    per = fields.pop("per", None)
    if "*" in stream:
        return answer_fits(client, stream, threshold, fields)
    return answer_fit(client, stream, threshold, per, fields).fields


def _forecast(client: Client, stream: str, threshold: Threshold | None, fields: _Fields) -> Any:
    per, at = fields.pop("per", None), fields.pop("at", None)
    found = [each.fields(per) for each in answer_forecasts(client, stream, threshold, at, fields)]
    return found if "*" in stream else found[0]


def _rolling(client: Client, stream: str, threshold: Threshold | None, fields: _Fields) -> Any:
    return list(client.rolling(stream, **fields))


def _check(client: Client, pattern: str, threshold: Threshold | None, fields: _Fields) -> Any:
    if fields.get("limit") == 0:
        raise BadRequest("limit must be at least 1, as the first row gives the state")
    try:
        return report_fields(answer_check(client, pattern, threshold, fields))
    except Refused as refusal:
        if refusal.code != "unjudged":
            raise
        return unknown_fields(str(refusal))


class _Op(NamedTuple):
    ask: Callable[[Client, str, Threshold | None, _Fields], Any]
    fields: list[str]


_SPAN, _FIT, _LEVEL = SpanOptions.__annotations__, FitOptions.__annotations__, ("crossing", "side")
_OPS = {
    "fit": _Op(_fit, ["stream", *_FIT, *_LEVEL, "per"]),
    "fits": _Op(answer_fits, ["pattern", *_FIT, *_LEVEL, "sort", "limit"]),
    "forecast": _Op(_forecast, ["stream", *_SPAN, *_LEVEL, "level", "per", "at"]),
    "rolling": _Op(_rolling, ["stream", "window", "every", *_FIT]),
    "check": _Op(_check, ["pattern", *(n for n in CheckOptions.__annotations__ if n != "reasons")]),
}

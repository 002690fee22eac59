"""The routes. Each is a GET that only reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from prometheus_client.exposition import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import livefit
from livefitd.views.serving import ADDRESS
from livefitd.web.api import answer
from livefitd.web.metrics import metrics_text
from livefitd.web.page.detail import stream_detail
from livefitd.web.page.overview import stream_list
from livefitd.web.page.samples_csv import csv_pieces
from livefitd.web.query import span_of
from livefitd.web.stream_metrics import Export, limited_streams

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_ENCODER = msgspec.json.Encoder(enc_hook=lambda number: number.item())  # numpy's
_STATUS_OF = {
    "timeout": 503,
    "denied": 403,
    "unknown_stream": 404,
    "unknown_op": 404,
    "internal": 502,
}


def make_app(
    client: livefit.Client, exports: Sequence[Export] = (), hosts: Sequence[str] = ()
) -> ASGIApp:
    """`hosts` are further names under which the page may be asked for.

    With no `exports`, /metrics has the streams that have limits.
    """
    exports = exports or [limited_streams({})]

    def with_health(view: dict[str, Any]) -> Response:
        status = client.status()
        return _json(view | {"problem": status["problem"], "total": status["streams"]})

    def streams(request: Request) -> Response:
        return with_health(stream_list(client, request.query_params))

    def stream(request: Request) -> Response:
        return with_health(stream_detail(client, request.query_params))

    def samples(request: Request) -> Response:
        query = request.query_params
        table = client.samples(query.get("stream", ""), partial=True, **span_of(query))
        return StreamingResponse(csv_pieces(table), media_type="text/csv")

    def api(request: Request) -> Response:
        return _json(answer(client, request.path_params["op"], request.query_params))

    def scrape(request: Request) -> Response:
        return Response(metrics_text(client, exports), media_type=CONTENT_TYPE_LATEST)

    # Any site can point a name of its own at 127.0.0.1, and could then read the page.
    allowed = [ADDRESS, "localhost", *hosts]
    return Starlette(
        routes=[
            Route("/api/streams", streams),
            Route("/api/stream", stream),
            Route("/api/samples.csv", samples),
            Route("/api/v1/{op:path}", api),
            Route("/metrics", scrape),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ],
        middleware=[
            Middleware(_with_headers),
            Middleware(TrustedHostMiddleware, allowed_hosts=allowed, www_redirect=False),
        ],
        exception_handlers={livefit.Error: _refusal},
    )


def _json(content: Any, status: int = 200) -> Response:
    return Response(_ENCODER.encode(content), status, media_type="application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, livefit.Error)
    return _json({"error": error.to_wire()}, _STATUS_OF.get(error.code, 400))


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped

"""The HTTP side: InfluxDB's routes, status codes and forms of error."""

import asyncio
import gzip
import io
import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import parse_qs

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from livefit.errors import shown
from livefit.values.times import SECOND
from livefitd.feeds.listening.gate import Gate
from livefitd.feeds.listening.posts import MOST_BYTES, Outcome, Post, Result

_V1_WRITE, _V2_WRITE = "/write", "/api/v2/write"
_VERSION = "1.8.10"
"""The InfluxDB that has both of those. Clients choose their requests by it."""
_HEADERS = {"X-Influxdb-Version": _VERSION, "X-Influxdb-Build": "livefit"}
_PRECISIONS = {
    **dict.fromkeys(("n", "ns"), 1),
    **dict.fromkeys(("u", "us", "µ"), 1000),
    **{"ms": 10**6, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND},
}
_V2_CODES = {
    400: "invalid",
    401: "unauthorized",
    403: "forbidden",
    404: "not found",
    405: "method not allowed",
    413: "request too large",
    415: "unsupported media type",
    422: "unprocessable entity",
    503: "unavailable",
}
_MOST_HELD_BYTES = 10 * MOST_BYTES
_TOO_LARGE = (
    f"a body may have at most {MOST_BYTES:,} bytes, also once unpacked; send smaller batches"
)


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class WriteApi:
    """`take` hands a post to the feed, which has `patience` seconds to store it."""

    def __init__(self, gate: Gate, take: Callable[[Post], None], patience: float) -> None:
        self._gate, self._take, self._patience = gate, take, patience
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._answer(request, scope["path"].rstrip("/"))
        except _Refusal as refusal:
            response = _error(scope["path"], refusal.status, refusal.message)
        except ClientDisconnect:
            return
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    async def _answer(self, request: Request, path: str) -> Response:
        # Any site could make its visitors' browsers post here, and they alone send these.
        if "origin" in request.headers or "sec-fetch-site" in request.headers:
            raise _Refusal(403, "this address takes no requests from web pages")
        if path == "/ping":
            return Response(status_code=204)
        if path in ("/health", "/ready"):
            return JSONResponse({"name": "livefit", "status": "pass", "version": _VERSION})
        if not self._gate.admits(request):
            raise _Refusal(401, "the token is missing or wrong")
        if path == "/query":
            return await self._query(request)
        if path.startswith("/api/") and path != _V2_WRITE:
            raise _Refusal(404, f"livefit takes only writes, at {_V1_WRITE} and {_V2_WRITE}")
        if request.method not in ("POST", "PUT"):
            raise _Refusal(405, "send samples with POST")
        return await self._write(request, path)

    async def _query(self, request: Request) -> Response:
        """Telegraf and others create their database first. Here there is nothing to create."""
        form = parse_qs((await self._body(request)).decode(errors="replace"))
        query = request.query_params.get("q") or "".join(form.get("q", ()))
        if not re.match(r"(?i)\s*create\s+(database|retention)\b", query):
            raise _Refusal(400, "livefit takes only writes here; `livefit web` answers questions")
        return JSONResponse({"results": [{"statement_id": 0}]})

    async def _write(self, request: Request, path: str) -> Response:
        arrived, unit = time.time_ns(), request.query_params.get("precision", "")
        if unit and unit not in _PRECISIONS:
            raise _Refusal(400, f"precision must be ns, us, ms, s, m or h, not {shown(unit)}")
        body, is_influx = await self._body(request), path in (_V1_WRITE, _V2_WRITE)
        topic = "" if is_influx else path[1:]
        post = Post(body, topic, arrived, _PRECISIONS.get(unit, 0), is_influx, path == _V2_WRITE)
        self._held_bytes += len(body)
        try:
            result, message = await self._outcome(request, post)
        finally:
            self._held_bytes -= len(body)
        if result is Result.STORED:
            return Response(status_code=204)
        is_unprocessable = result is Result.SKIPPED and path == _V2_WRITE
        raise _Refusal(
            503 if result is Result.UNAVAILABLE else 422 if is_unprocessable else 400, message
        )

    async def _outcome(self, request: Request, post: Post) -> Outcome:
        async def note_departure() -> None:
            await request.receive()
            post.is_abandoned = True

        self._take(post)
        stored, departure = asyncio.wrap_future(post.outcome), asyncio.create_task(note_departure())
        await asyncio.wait([stored], timeout=self._patience)
        departure.cancel()
        if stored.done():
            return stored.result()
        post.is_abandoned = True
        fate = "nothing was stored" if post.outcome.cancel() else "this write may yet be stored"
        return Outcome(Result.UNAVAILABLE, f"the daemon is away or cannot write; {fate}")

    async def _body(self, request: Request) -> bytes:
        if (encoding := request.headers.get("content-encoding", "").lower()) not in _ENCODINGS:
            raise _Refusal(415, f"a body may be packed with gzip, not {shown(encoding)}")
        if int(request.headers.get("content-length", 0)) > MOST_BYTES:
            raise _Refusal(413, _TOO_LARGE)
        parts, size = [], 0
        try:
            async for part in request.stream():
                parts.append(part)
                size, self._held_bytes = size + len(part), self._held_bytes + len(part)
                if size > MOST_BYTES:
                    raise _Refusal(413, _TOO_LARGE)
                if self._held_bytes > _MOST_HELD_BYTES:
                    raise _Refusal(503, "too many writes are waiting; nothing was stored")
        finally:
            self._held_bytes -= size
        return _unpacked(b"".join(parts)) if "gzip" in encoding else b"".join(parts)


_ENCODINGS = ("", "identity", "gzip", "x-gzip")


def _unpacked(body: bytes) -> bytes:
    with suppress(OSError, EOFError, zlib.error):
        if len(text := gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)) > MOST_BYTES:
            raise _Refusal(413, _TOO_LARGE)
        return text
    raise _Refusal(400, "the body is marked as gzip, but cannot be unpacked")


def _error(path: str, status: int, message: str) -> Response:
    headers = {"X-Influxdb-Error": ascii(message)[1:-1]}
    headers |= {"Retry-After": "5"} if status == 503 else {}
    is_2 = path.startswith("/api/")
    fields = {"code": _V2_CODES[status], "message": message} if is_2 else {"error": message}
    return JSONResponse(fields, status, headers)

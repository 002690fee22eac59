"""Errors, and their form on the wire."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """Anything that livefit raises. `code` is stable; the message is for people."""

    code = "error"

    def __init__(
        self, message: str, code: str | None = None, ways: Sequence[dict[str, Any]] = ()
    ) -> None:
        super().__init__(message)
        self.ways = ways
        """The message's advice as data; see docs/protocol.md."""
        if code is not None:
            self.code = code

    def to_wire(self) -> dict[str, Any]:
        ways = {"ways": list(self.ways)} if self.ways else {}
        return {"code": self.code, "message": str(self), **ways}


class Timeout(Error):
    """The daemon did not answer in time. The client still holds the samples it was given."""

    code = "timeout"


class UnknownStream(Error):
    """No stream has that name."""

    code = "unknown_stream"


class Refused(Error):
    """What the message names was not carried out. It says if other samples were stored."""

    code = "refused"


class BadRequest(Refused, ValueError, TypeError):
    """The call or request is wrong in itself, whatever the daemon holds."""

    code = "bad_request"


class Denied(Error):
    """The key is missing, unknown, revoked or lacks the role, or the socket is not permitted."""

    code = "denied"


_BY_CODE = {kind.code: kind for kind in (UnknownStream, BadRequest, Denied)}


def from_wire(error: dict[str, Any]) -> Error:
    return _BY_CODE.get(error["code"], Refused)(
        error["message"], error["code"], error.get("ways", ())
    )


def over_limit(what: str, limit: int) -> Refused:
    return Refused(f"{what} is over the limit of {limit:,}", "limit")


def shown(value: object) -> str:
    """A short, printable form of a value that came from outside, for a message."""
    if isinstance(value, str):
        return repr(value) if len(value) <= 300 else repr(value[:60]) + "…"
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 1e30):
        return str(value)
    return f"a value of type {type(value).__name__}"

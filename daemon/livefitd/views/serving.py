"""An HTTP server in a thread."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from livefit import Error

ADDRESS = "127.0.0.1"
_PARTING_SECONDS = 3


@contextmanager
def serving(
    app: ASGIApp,
    port: int,
    host: str = ADDRESS,
    tls: ssl.SSLContext | None = None,
    flag: str = "--port",
) -> Iterator[str]:
    """Gives the server's URL. Port 0 means any free one."""
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    # asyncio turns off Nagle's algorithm, worth 40 ms a reply, only if the protocol is named.
    with socket.socket(family, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            problem = f"cannot listen on {shown}:{port}: {error.strerror}; choose another {flag}"
            raise Error(problem) from None
        listener.listen()
        url = f"http{'s' * bool(tls)}://{shown}:{listener.getsockname()[1]}/"
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_PARTING_SECONDS,
        )
        config.load()
        config.ssl = tls
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="livefit http")
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()

"""An HTTP server on loopback, in a thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from livefit import Error

ADDRESS = "127.0.0.1"


@contextmanager
def serving(app: ASGIApp, port: int) -> Iterator[str]:
    """Gives the address of the page. Port 0 means any free one."""
    # asyncio turns off Nagle's algorithm, worth 40 ms a reply, only if the protocol is named.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((ADDRESS, port))
        except OSError as error:
            problem = f"cannot listen on port {port}: {error.strerror}; choose another with --port"
            raise Error(problem) from None
        listener.listen()
        url = f"http://{ADDRESS}:{listener.getsockname()[1]}/"
        config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="livefit web")
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()

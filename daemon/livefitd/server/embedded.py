"""A private daemon inside this process."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from livefit import Client
from livefitd.server.config import Config
from livefitd.server.loop import Server
from livefitd.storage.directory import own_directory


@contextmanager
def embedded(
    data_dir: str | os.PathLike[str] | None = None, *, timeout: float = 10.0
) -> Iterator[Client]:
    """A client of a daemon that runs in a thread, on a socket that only this user can reach.

    Its data vanish on leaving, unless `data_dir` is given. Other clients can use its `endpoint`.
    """
    # A socket's path is limited to about 100 bytes, which a deep TMPDIR would pass.
    with (
        tempfile.TemporaryDirectory(prefix="livefit-") as scratch,
        tempfile.TemporaryDirectory(prefix="livefit-", dir="/tmp") as sockets,
    ):
        config = Config(f"ipc://{sockets}/socket", Path(data_dir or scratch).absolute())
        with own_directory(config.data_dir, "embedded in a program"):
            server = Server(config)
            thread = threading.Thread(target=server.run, name="livefit daemon", daemon=True)
            thread.start()
            try:
                with Client(server.endpoint, timeout=timeout, key=False) as client:
                    yield client
            finally:
                server.stop()
                thread.join()

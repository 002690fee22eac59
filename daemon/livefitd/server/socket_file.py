"""The path of an ipc:// endpoint. Binding it deletes whatever is there, even a live socket."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from livefit.errors import Refused
from livefitd.storage.directory import exclusive_lock


@contextmanager
def claim_path(endpoint: str, program: str) -> Iterator[None]:
    """Refuse a path that is taken, and hold it against programs that are about to bind it."""
    scheme, _, address = endpoint.partition("://")
    if scheme != "ipc" or address in ("", "*") or address.startswith("@"):
        yield
        return
    _check_path_is_free(Path(address))
    with exclusive_lock(Path(f"{address}.lock"), endpoint, "which serves it", program):
        yield


def _check_path_is_free(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not path.is_socket():
        raise Refused(f"{path} exists and is not a socket; binding would delete it", "in_use")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        # Only a refusal shows that it is stale. A busy or a datagram socket fails in other ways.
        if probe.connect_ex(str(path)) not in (errno.ECONNREFUSED, errno.ENOENT):
            raise Refused(f"ipc://{path} is in use by a running program", "in_use")

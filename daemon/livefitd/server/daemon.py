"""The daemon as a process: locks, signals and word to systemd."""

import gc
import logging
import os
import resource
import signal
import socket
from contextlib import suppress

from livefitd.allocator import keep_freed_memory
from livefitd.native.machine import require_64_bits
from livefitd.server.config import Config
from livefitd.server.listener import claim
from livefitd.storage.directory import own_directory

log = logging.getLogger("livefitd")

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run_daemon(config: Config, force: bool) -> None:
    require_64_bits()
    _allow_open_files()
    for number in _STOP_SIGNALS:
        # Nothing is pending yet, and the compiler cannot be interrupted.
        signal.signal(number, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with (
        claim(config.endpoint, config.keys is not None),
        own_directory(config.data_dir, f"on {config.endpoint}"),
    ):
        from livefitd.server.loop import Server  # slow to import, so the quick refusals come first

        keep_freed_memory()
        server = Server(config, force=force)
        # Requests make many containers and hardly any cycles; looking for those often is a waste.
        gc.freeze()
        gc.set_threshold(100_000)
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: server.stop())
        signal.signal(signal.SIGHUP, lambda *_: server.reload_keys())
        # A signal may reach another thread.
        signal.set_wakeup_fd(server.wake_fd, warn_on_full_buffer=False)
        log.info("listening on %s, with data in %s", server.endpoint, config.data_dir)
        _notify_systemd(b"READY=1")
        try:
            server.run()
        finally:
            signal.set_wakeup_fd(-1)
    log.info("stopped")


def _allow_open_files() -> None:
    """Each client takes one, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS may refuse a hard limit that is infinite
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _notify_systemd(message: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(message, "\0" + address[1:] if address.startswith("@") else address)

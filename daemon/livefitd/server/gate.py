"""Lets ZeroMQ accept a connection only while the process has files to spare.

At the open-file limit, ZeroMQ retries `accept` for ever on tcp, and aborts the process on ipc. It
has no way to pause, and unbinding would end the connections that it has. So the gate switches the
listening socket off in the epoll set of ZeroMQ's thread, and on for one connection at a time. The
others wait in the kernel's queue, and lose nothing. Without epoll and /proc, it can only report.
"""

import ctypes
import logging
import math
import os
import platform
import re
import resource
import select
import struct
import threading
import time
from contextlib import suppress
from pathlib import Path

log = logging.getLogger("livefitd")

_SPARE_FILES = 16  # for the store, the keys and late imports
_ACCEPT_SECONDS = 0.0001  # about what ZeroMQ's thread needs to take a connection
_CHECK_SECONDS = 0.1
_LOG_SECONDS = 3600
_SEARCHES, _SEARCH_SECONDS = 5000, 0.001
_EPOLL_CTL_MOD, _EPOLLIN, _EPOLLONESHOT = 3, 1, 1 << 30
_EPOLL_EVENT = struct.Struct("=IQ" if platform.machine() == "x86_64" else "@IQ")
_libc = ctypes.CDLL(None)


class Gate:
    def __init__(self, listening: int) -> None:
        """Close the gate before ZeroMQ closes `listening`, its socket's descriptor."""
        self.problem = ""
        self._listening, self._entry = listening, _find_entry(listening)
        self._switch(0)
        self._logged_at = -math.inf
        self._closing = threading.Event()
        self._alarm, self._bell = os.pipe()
        self._thread = threading.Thread(target=self._run, name="livefit gate", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        os.write(self._bell, b"!")
        self._thread.join()
        os.close(self._alarm)
        os.close(self._bell)

    def _run(self) -> None:
        poller = select.poll()
        for descriptor in (self._listening, self._alarm):
            poller.register(descriptor, select.POLLIN)
        pause = 0.0
        while not self._closing.wait(pause):
            limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
            if not poller.poll(0):
                self.problem, pause = "", 0.0
                poller.poll()
            elif _next_descriptor() < limit - _SPARE_FILES:
                self._switch(_EPOLLIN | _EPOLLONESHOT)
                pause = _ACCEPT_SECONDS
            else:
                self._report(limit)
                pause = _CHECK_SECONDS

    def _switch(self, events: int) -> None:
        if self._entry:
            epoll, data = self._entry
            _libc.epoll_ctl(epoll, _EPOLL_CTL_MOD, self._listening, _EPOLL_EVENT.pack(events, data))

    def _report(self, limit: int) -> None:
        self.problem = (
            f"the daemon is at its limit of {limit:,} open files, so new clients wait until others "
            "leave; raise the limit (`ulimit -n`, or LimitNOFILE under systemd)"
        )
        if time.monotonic() > self._logged_at + _LOG_SECONDS:
            self._logged_at = time.monotonic()
            log.warning("%s", self.problem)


def _next_descriptor() -> float:
    """The lowest free number is always given out, so those above it stay free for other uses."""
    try:
        descriptor = os.open(os.devnull, os.O_RDONLY)
    except OSError:
        return math.inf
    os.close(descriptor)
    return descriptor


def _find_entry(listening: int) -> tuple[int, int] | None:
    """The socket's epoll set, and ZeroMQ's pointer in it, which must be written back unchanged."""
    entry = rf"^tfd: +{listening} .* data: +(\w+) .* ino:{os.fstat(listening).st_ino:x} "
    for _ in range(_SEARCHES):  # ZeroMQ's thread adds it a moment after the bind
        supported = False
        for file in Path("/proc/self/fdinfo").glob("*"):
            with suppress(OSError):  # closed since it was listed
                text = file.read_text(errors="replace")
                if found := re.search(entry, text, re.M):
                    return int(file.name), int(found[1], 16)
                supported |= "tfd:" in text
        if not supported:
            break
        time.sleep(_SEARCH_SECONDS)
    return None

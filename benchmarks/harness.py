"""Timing and tables."""

import itertools
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from daemons import Daemon


@contextmanager
def scratch_folder():
    """In /var/tmp, which is a real disk where /tmp may be memory."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


@contextmanager
def running_daemon():
    """A `livefit serve` process with default, durable settings, and a client of it."""
    with scratch_folder() as folder, Daemon(folder) as daemon, daemon.client(timeout=300) as client:
        yield daemon, client


def seconds(work, repeats=5, before=lambda: None):
    """The median time of `work`, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def resident_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition("VmRSS:")[2].split()[0])


def written_bytes(pid):
    """What the process has had written to disks, in whole pages."""
    return int(Path(f"/proc/{pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0])


def rate_text(rate):
    return f"{rate / 1e6:.3g}M/s" if rate >= 999_500 else f"{rate / 1e3:.3g}k/s"


def time_text(duration):
    unit, size = next(
        each
        for each in (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
        if duration >= 0.9995 * each[1] or each[0] == "µs"
    )
    return f"{duration / size:.3g} {unit}"


def heading(*names):
    row(*names)
    print("|" + "---|" * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def chosen(functions):
    """The functions named on the command line, or all."""
    return [each for each in functions if each.__name__ in sys.argv[1:] or not sys.argv[1:]]


def new_level():
    """A confidence level not asked for before, so that no forecast is answered from memory."""
    return 0.95 + next(_ASKED) * 1e-9


_ASKED = itertools.count()

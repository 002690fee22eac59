"""Keeps the samples of a multiprocessing child, which its parent may end with SIGTERM.

Leaving `with Pool()` does that to every worker, and the signal's default action skips the flush
at exit. So in a child, and only there, that action is preceded by a flush.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable

_GRACE_SECONDS = 1.0


class _Guard:
    """A handler of SIGTERM that flushes, and then dies of it."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._alarm, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        signal.signal(signal.SIGTERM, self)
        # An event loop that already gets the wake-ups will wake the main thread itself.
        if (other := signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(other)
        threading.Thread(target=self._watch, name="livefit guard", daemon=True).start()

    def __call__(self, *_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # so a second one ends the wait
        try:
            self._flush()
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    def _watch(self) -> None:
        """The main thread runs no handler while it is in C, and the parent would wait for ever."""
        while signals := os.read(self._alarm, 256):
            if signal.SIGTERM in signals:
                time.sleep(_GRACE_SECONDS)
                if _is_guarded():
                    self._flush()
                    os._exit(128 + signal.SIGTERM)

    def remove(self) -> None:
        if _is_guarded():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if (other := signal.set_wakeup_fd(-1)) != self._bell:
            signal.set_wakeup_fd(other)
        os.close(self._alarm)
        os.close(self._bell)


_guards: list[_Guard] = []
_forking = threading.local()


def may_die_unflushed(flush: Callable[[], None]) -> bool:
    """Guard a child if that can be done, and say whether this is a pool's worker with no guard.

    A program's own handler is left alone, only the main thread can set one, and Windows runs none.
    """
    if (multiprocessing := sys.modules.get("multiprocessing.process")) is None:
        return False
    in_pool = "PoolWorker" in multiprocessing.current_process().name
    if not in_pool and multiprocessing.parent_process() is None:
        return False
    in_main = threading.current_thread() is threading.main_thread()
    if os.name == "posix" and in_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        if not _guards:
            _guards.append(_Guard(flush))
        signal.signal(signal.SIGTERM, _guards[0])
    return in_pool and not _is_guarded()


def _is_guarded() -> bool:
    return isinstance(signal.getsignal(signal.SIGTERM), _Guard)


def _before_fork() -> None:
    """Until a new child has shed the guard, a SIGTERM for it would be lost, or end its parent."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) if _guards else None


def _after_fork() -> None:
    if _forking.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    while _guards:
        _guards.pop().remove()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )

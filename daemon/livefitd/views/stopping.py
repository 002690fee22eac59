"""Ctrl-C and SIGTERM, for commands that run until they are told to stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def on_stop(handler: Callable[..., object]) -> Iterator[None]:
    with ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def until_stopped() -> Iterator[None]:
    """Either signal ends the block wherever it is, and is no failure."""
    with on_stop(signal.default_int_handler), suppress(KeyboardInterrupt):
        yield

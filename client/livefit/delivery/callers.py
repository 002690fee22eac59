"""Who made a call, so that a refusal is raised where its samples were added."""

import threading
from contextvars import ContextVar
from typing import Any

Caller = Any
"""A thread, an asyncio task, or None for nobody in particular."""

Owners = dict[Caller, set[str]]
"""The streams that each caller added to. A sole caller's need not be listed."""


_thread: ContextVar[Caller] = ContextVar("livefit_thread", default=None)
noted_thread = _thread.get
"""`this_thread`, or None before its first call. It costs a quarter of a thread-local."""

adding_task: ContextVar[Caller] = ContextVar("livefit_adding_task", default=None)
"""A task that has added nothing speaks for the one that started it, as `wait_for` needs."""


def this_thread() -> Caller:
    """A thread that was handed another's context, as by `to_thread`, speaks for that one."""
    if (thread := _thread.get()) is None:
        _thread.set(thread := threading.current_thread())
    return thread


def has_ended(caller: Caller) -> bool:
    if isinstance(caller, threading.Thread):
        return not caller.is_alive()
    return caller is None or bool(caller.done())

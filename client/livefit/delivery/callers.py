"""Who made a call, so that a refusal is raised where its samples were added."""

import threading
from contextvars import ContextVar
from typing import Any

Caller = Any
"""A thread, an asyncio task, or None for nobody in particular."""

Owners = dict[Caller, set[str]]
"""The streams that each caller added to. A sole caller's need not be listed."""


class _Here(threading.local):
    def __init__(self) -> None:
        self.thread = threading.current_thread()


here = _Here()

adding_task: ContextVar[Caller] = ContextVar("livefit_adding_task", default=None)
"""A task that has added nothing speaks for the one that started it, as `wait_for` needs."""


def this_thread() -> Caller:
    return here.thread


def has_ended(caller: Caller) -> bool:
    if isinstance(caller, threading.Thread):
        return not caller.is_alive()
    return caller is None or bool(caller.done())

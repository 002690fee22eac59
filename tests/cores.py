"""Drives a `Core` with no socket, and sees only what a client or the store could see."""

import gc
import weakref
from contextlib import contextmanager

import msgpack
import numpy as np

from livefitd.server.core import Core
from livefitd.server.roles import LOCAL
from livefitd.storage.reader import reading

STREAM_RECORD, META_RECORD, LOG_RECORD = 0, 5, 6
"""Kinds of stored record, from docs/formats.md."""

_living = weakref.WeakSet()


def new_core(now, path=None):
    """Empty, or restored from the store at `path`."""
    core = Core(2**28, now)
    _living.add(core)
    if path:
        with reading(path) as reader:
            core.restore(reader)
    return core


@contextmanager
def freeing_cores():
    """PYTHONMALLOC=debug reports a write past a block only when the block is freed or resized."""
    earlier = set(_living)  # the traceback of a failed test holds on to its cores
    yield
    gc.collect()
    assert set(_living) == earlier, "a core was not freed, so its blocks were not checked"


def over_the_wire(message):
    return msgpack.unpackb(msgpack.packb(message))


def ask(core, request, now):
    """The reply to a request, which may be packed already. None if it wants no reply."""
    data = request if isinstance(request, bytes) else msgpack.packb(request)
    reply = core.handle(data, LOCAL, now).reply
    core.finish(now)
    return over_the_wire(reply)


def code_of(reply):
    return "ok" if reply["ok"] else reply["error"]["code"]


def columns_of(reply):
    """The columns of a table, as lists."""
    return {
        name: each if isinstance(each, list) else np.frombuffer(each["data"], each["type"]).tolist()
        for name, each in reply["columns"].items()
    }

"""The livefit daemon, and its statistics for use without one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from livefitd.native.machine import require_64_bits

if TYPE_CHECKING:
    from livefitd import river as river
    from livefitd import sklearn as sklearn
    from livefitd.server.embedded import embedded
    from livefitd.stats.summary import Summary

__all__ = ["Summary", "embedded"]

_HOMES = {"Summary": "livefitd.stats.summary", "embedded": "livefitd.server.embedded"}
_ADAPTERS = ("river", "sklearn")  # not in `__all__`, as each needs its library


def __getattr__(name: str) -> Any:
    # Loading the kernels takes a second, which commands that only talk to a daemon must not pay.
    if name in _ADAPTERS:
        return import_module(f"livefitd.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'livefitd' has no attribute {name!r}")
    require_64_bits()
    return getattr(import_module(_HOMES[name]), name)

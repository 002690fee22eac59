"""What the kernels need of the machine. It loads without numba, which such a machine may lack."""

import functools
import logging
import sys

from livefit.errors import Refused

log = logging.getLogger("livefitd")


def require_64_bits() -> None:
    if sys.maxsize < 2**32:
        raise Refused(
            "the livefit daemon needs a 64-bit Python, and this one is 32-bit. Install a 64-bit "
            "system, or run the daemon on another machine and only the client here",
            "platform",
        )


@functools.cache
def warn_without_fma(target: str, features: str) -> None:
    """Once. The arguments are LLVM's; every 64-bit processor but an old x86 has the instruction."""
    if target.startswith("x86") and "+fma" not in features:
        log.warning(
            "this CPU has no FMA instructions, so the kernels give the same answers about 100 "
            "times slower; in a virtual machine, choose the host's CPU type"
        )

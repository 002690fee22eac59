"""Fills a daemon's memory."""

import numpy as np


def fill(client):
    """Add streams under `filler/` until not one more fits."""
    count = 1 << 13
    for step in range(1000):
        client.add([f"filler/{step}/{at}" for at in range(count)], y=np.zeros(count))
        if len(client.streams(f"filler/{step}/*")) < count:
            client.drop(f"filler/{step}/*")
            if not (count := count // 2):
                return client.flush()
    raise AssertionError("the limit was never reached")

"""Tuning for a process that passes large messages."""

import ctypes


def keep_freed_memory() -> None:
    """glibc would give each large message's memory back, and fault it in again for the next."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold = -1, -3
        set_option(trim_threshold, 64 << 20)
        set_option(mmap_threshold, 8 << 20)

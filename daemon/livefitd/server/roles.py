"""Who is asking, and what they may do. Each role includes those before it."""

from typing import NamedTuple

ROLES = ("read", "write", "admin")
REVOKED, READ, WRITE, ADMIN = range(-1, len(ROLES))


class Caller(NamedTuple):
    key: str
    role: int


LOCAL = Caller("", ADMIN)
"""Anyone who can reach a daemon that has no keys, which is then on loopback or ipc."""

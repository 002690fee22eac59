"""The memory that Linux's control groups allow this process, as in a container or under systemd."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def memory_limits(system: Path = Path("/")) -> Iterator[int]:
    """Every limit in bytes on this process's group and its ancestors, in versions 1 and 2."""
    for folder in _groups(system):
        for name in _LIMIT_FILES:
            if (text := _read(folder / name).strip()).isdigit():
                yield int(text)
        # Version 1 also tells of ancestors that a container cannot see.
        statistics = _read(folder / "memory.stat")
        yield from map(int, re.findall(r"^hierarchical_memory_limit (\d+)", statistics, re.M))


def _groups(system: Path) -> Iterator[Path]:
    mounts = (line.split() for line in _read(system / "proc/self/mountinfo").splitlines())
    top_of = {fields[4]: fields[3] for fields in mounts}
    for line in _read(system / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            mount = PurePosixPath("/sys/fs/cgroup", controllers)
            # A container may have only its own part of the tree mounted.
            group, top = PurePosixPath(path), top_of.get(str(mount), "/")
            inside = group.relative_to(top if group.is_relative_to(top) else "/")
            for each in (inside, *inside.parents):
                yield system / mount.relative_to("/") / each


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:  # most of these files exist on only some systems
        return ""

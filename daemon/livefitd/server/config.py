"""The daemon's configuration: flags win over the environment, which wins over the TOML file."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from livefit.calls import DEFAULT_ENDPOINT
from livefit.errors import BadRequest, Error, shown
from livefit.values.names import check_text
from livefitd.server import cgroup
from livefitd.streams.settings import parse_settings

_PATHS = ("data_dir", "keys")
_OPTIONS = ("endpoint", *_PATHS, "memory_limit")
_PROGRAM_BYTES = 200 << 20


def _user_data_dir() -> Path:
    try:
        return platformdirs.user_data_path("livefit")
    except RuntimeError:
        raise BadRequest(
            "this user has no home, so say where the data go with --data-dir or LIVEFIT_DATA_DIR"
        ) from None


def _half_of_memory() -> int:
    """The other half is for commits, queries and queued messages."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    shares = (max(limit - _PROGRAM_BYTES, limit // 10) for limit in cgroup.memory_limits())
    return min([memory, *shares]) // 2


@dataclass(frozen=True)
class Config:
    endpoint: str = DEFAULT_ENDPOINT
    data_dir: Path = field(default_factory=_user_data_dir)
    keys: Path | None = None
    memory_limit: int = field(default_factory=_half_of_memory)
    streams: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Parsed settings by pattern, in the file's order."""


def load_config(file: Path | None, **flags: object) -> Config:
    values = _read_file(file) if file else {}
    values |= {
        name: text for name in _OPTIONS if (text := os.environ.get(f"LIVEFIT_{name.upper()}"))
    }
    values |= {name: value for name, value in flags.items() if value is not None}
    for name in _PATHS & values.keys():
        values[name] = Path(values[name]).expanduser().absolute()
    if "memory_limit" in values:
        values["memory_limit"] = _byte_count(values["memory_limit"])
    return Config(**values)


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read_text("utf-8-sig"))
        for name, value in values.items():
            if name != "streams" and name not in _OPTIONS:
                raise BadRequest(
                    f"there is no key {shown(name)}; there are {', '.join(_OPTIONS)} and streams"
                )
            if name in ("endpoint", *_PATHS) and not isinstance(value, str):
                raise BadRequest(f"{name} must be text")
        for name in _PATHS & values.keys():
            values[name] = file.parent / Path(values[name]).expanduser()
        tables = values.get("streams", {})
        if not isinstance(tables, dict) or not all(
            isinstance(table, dict) for table in tables.values()
        ):
            raise BadRequest('settings belong in tables such as [streams."battery/*"]')
        return values | {
            "streams": {
                check_text(key, "a pattern"): parse_settings(table) for key, table in tables.items()
            }
        }
    except (Error, ValueError) as error:
        raise BadRequest(f"{file}: {error}") from None


def _byte_count(value: object) -> int:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", str(value).lower())):
        raise BadRequest(
            f'memory_limit must be a size such as "2GB" or "512MiB", not {shown(value)}'
        )
    power = " kmgt".index(found[2] or " ")
    return round(float(found[1]) * (1024 if found[3] else 1000) ** power)  # type: ignore[no-any-return]

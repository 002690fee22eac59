"""Export and merge of whole streams. docs/formats.md gives the format."""

import zlib
from collections import Counter
from typing import Annotated, NamedTuple

import msgpack
from msgspec import Meta, Struct, structs

from livefit.errors import BadRequest, Refused, over_limit, shown
from livefit.values import limits
from livefit.values.names import Inputs, check_stream_name, checked_inputs, inputs_text
from livefit.values.times import SECOND, duration_text
from livefitd.decoding import check_limits, to_map, to_struct
from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.engine.state import header_of, is_sound
from livefitd.stats.sums import degree_of, inputs_of
from livefitd.streams.registry import Registry
from livefitd.streams.settings import Patterns

MAGIC = b"livefit"
VERSION = 1
NO_SOURCE = 0
"""Marks samples that no daemon holds, such as Spark's. They are simply added."""

_PREFIX_BYTES = len(MAGIC) + 1 + 4
_LARGEST_EXPORT = limits.MESSAGE_BYTES - 4096
_MOST_PARTS = limits.MESSAGE_VALUES // 6


class Part(NamedTuple):
    """The samples of one stream that came from one source."""

    name: str
    inputs: Inputs
    source: int
    state: bytes | memoryview
    exported: int = 0
    """When the source held just these samples, in nanoseconds by its clock."""


_Int64 = Annotated[int, Meta(le=2**63 - 1)]


class _Content(Struct):
    inputs: list[Inputs]
    names: list[str]
    input_index: list[int]
    sources: list[_Int64]
    exported: list[_Int64]
    states: list[bytes]


def export(registry: Registry, pattern: str, now: int) -> bytes:
    engine, (names, chosen) = registry.engine, registry.match(pattern)
    members = [
        (name, member)
        for name, slot in zip(names, chosen.tolist(), strict=True)
        for member in registry.with_parts(slot)[slot in registry.parts :]
    ]
    engine.settle(chosen)
    size = sum(engine.state_bytes(member) + len(name.encode()) + 36 for name, member in members)
    if size > _LARGEST_EXPORT or len(members) > _MOST_PARTS:
        raise Refused(
            f"{size:,} bytes in {len(members):,} streams are over the limit of one message, "
            f"{_LARGEST_EXPORT:,} bytes or {_MOST_PARTS:,} streams; export narrower patterns, "
            "or use `livefit backup`",
            "limit",
        )
    parts = []
    for name, at in members:
        source, exported = int(engine.source[at]), int(engine.exported[at]) or now
        parts.append(Part(name, engine.blueprints[at].inputs, source, engine.state(at), exported))
    return encode(parts)


def encode(parts: list[Part]) -> bytes:
    distinct = {
        inputs: at for at, inputs in enumerate(dict.fromkeys(part.inputs for part in parts))
    }
    body = msgpack.packb(
        {
            "inputs": list(distinct),
            "names": [part.name for part in parts],
            "input_index": [distinct[part.inputs] for part in parts],
            "sources": [part.source for part in parts],
            "exported": [part.exported for part in parts],
            "states": [part.state for part in parts],
        }
    )
    return b"".join([MAGIC, bytes([VERSION]), zlib.crc32(body).to_bytes(4, "little"), body])


def decode_parts(data: bytes) -> list[Part]:
    """Every part is checked, so that absorbing it is safe."""
    if not data.startswith(MAGIC) or len(data) < _PREFIX_BYTES:
        raise BadRequest("the data are not a livefit export")
    if (version := data[len(MAGIC)]) != VERSION:
        raise Refused(
            f"the export has format {version}, and this livefit reads {VERSION}; upgrade it",
            "version",
        )
    checksum, body = data[len(MAGIC) + 1 : _PREFIX_BYTES], data[_PREFIX_BYTES:]
    if zlib.crc32(body).to_bytes(4, "little") != checksum:
        raise BadRequest("the export is damaged or cut short: its checksum is wrong")
    check_limits(body, "an export")
    content = to_struct(to_map(body, "an export"), _Content, "an export")
    inputs = [checked_inputs(names) if names else () for names in content.inputs]
    if len(set(map(len, structs.astuple(content)[1:]))) > 1:
        raise BadRequest("the export is damaged: its lists differ in length")
    parts = []
    for name, index, source, exported, state in zip(*structs.astuple(content)[1:], strict=True):
        if not (0 <= index < len(inputs) and _matches_inputs(state, inputs[index])):
            raise BadRequest(f"the export is damaged: the state of {shown(name)} is not sound")
        parts.append(Part(check_stream_name(name), inputs[index], source, state, exported))
    return parts


def _matches_inputs(state: bytes, inputs: Inputs) -> bool:
    """Whether these bytes are a sound state of a stream with these inputs."""
    header = header_of(state) if is_sound(state) else None
    return bool(
        header and header.trend == (not inputs) and inputs_of(header.shape) == max(len(inputs), 1)
    )


def merge(registry: Registry, parts: list[Part], replace: bool, now: int) -> int:
    """Add all the parts or none. Returns the number of streams."""
    repeats = Counter((part.name, part.source) for part in parts if part.source != NO_SOURCE)
    if max(repeats.values(), default=0) > 1:
        raise BadRequest("the export is damaged: it holds one source of a stream twice")
    patterns, new = _plan_new_streams(registry, parts)
    arriving = Counter(name for name, _ in repeats)
    for part in parts:
        slot = registry.slot_of.get(part.name)
        blueprint = new[part.name] if slot is None else registry.engine.blueprints[slot]
        _check_compatible(part, blueprint, now)
        sources = (
            set() if slot is None else registry.parts.get(slot) or {registry.engine.source[slot]}
        )
        if part.source in sources and not replace:
            raise Refused(
                f"{shown(part.name)} already holds samples from the source of this export; "
                "merge with replace to swap them for these",
                "already_merged",
            )
        count = len(sources) + arriving[part.name]
        if part.source not in sources and count > limits.SOURCES_PER_STREAM:
            raise over_limit(
                f"the number of sources of {shown(part.name)}", limits.SOURCES_PER_STREAM
            )
    registry.check_room(new.values(), 2 * sum(len(part.state) for part in parts))
    registry.patterns = patterns
    registry.create(new)
    stale = {slot for part in parts if _absorb(registry, slot := registry.slot_of[part.name], part)}
    for slot in stale:
        _rebuild_from_parts(registry, slot)
    return len({part.name for part in parts})


def _plan_new_streams(
    registry: Registry, parts: list[Part]
) -> tuple[Patterns, dict[str, Blueprint]]:
    """A new stream takes its degree and half-life from the export, unless a pattern sets them."""
    firsts = {part.name: part for part in reversed(parts) if part.name not in registry.slot_of}
    adopted = {}
    for name, part in firsts.items():
        header, given = header_of(part.state), registry.patterns.given(name)
        exported = {
            "degree": degree_of(header.shape),
            "half_life": header.half_life,
        }
        settings = registry.patterns.settings(name)
        if differing := {
            key: value
            for key, value in exported.items()
            if key not in given and value != getattr(settings, key)
        }:
            adopted[name] = differing
    patterns = registry.patterns.with_configured(adopted) if adopted else registry.patterns
    return patterns, {
        name: make_blueprint(part.inputs, patterns.settings(name)) for name, part in firsts.items()
    }


def _check_compatible(part: Part, blueprint: Blueprint, now: int) -> None:
    def differ(what: str, here: object, there: object) -> Refused:
        difference = f"has {what} {here} here, but {there} in the export"
        return Refused(f"nothing was merged: {shown(part.name)} {difference}", what)

    header, settings = header_of(part.state), blueprint.settings
    if part.inputs != blueprint.inputs:
        raise differ("inputs", inputs_text(blueprint.inputs), inputs_text(part.inputs))
    if header.shape != blueprint.shape:
        raise differ("degree", settings.degree, degree_of(header.shape))
    if header.half_life != settings.half_life:
        lives = (
            duration_text(life) if life else "none"
            for life in (settings.half_life, header.half_life)
        )
        raise differ("half_life", *lives)
    if header.clock > now + limits.FUTURE_SECONDS * SECOND:
        raise Refused(
            f"nothing was merged: {shown(part.name)} has times over an hour ahead of this "
            "daemon's clock",
            "future",
        )


def _absorb(registry: Registry, slot: int, part: Part) -> bool:
    """Add one part. Returns whether it replaced another, so that the stream must be rebuilt."""
    engine, own = registry.engine, int(registry.engine.source[slot])
    if part.source == own:
        return False  # an old copy of what this daemon still holds, with all that came since
    if part.source != NO_SOURCE and slot not in registry.parts:
        engine.absorb(registry.add_part(slot, own), engine.state(slot))
    members = registry.parts.get(slot, {})
    replaces = part.source in members
    if replaces and part.exported < engine.exported[members[part.source]]:
        return False  # it has come the long way round, and a newer one is here
    if replaces:
        engine.replace(members[part.source], *engine.open(engine.blueprints[slot]))
    else:
        engine.absorb(slot, part.state)
    changed = [slot]
    if members:
        source = part.source or own
        changed.append(members[source] if source in members else registry.add_part(slot, source))
        engine.absorb(changed[-1], part.state)
        engine.exported[changed[-1]] = part.exported if part.source else 0
    registry.mark_rewritten(changed)
    return replaces


def _rebuild_from_parts(registry: Registry, slot: int) -> None:
    engine = registry.engine
    engine.replace(slot, *engine.open(engine.blueprints[slot]))
    for member in registry.parts[slot].values():
        engine.absorb(slot, engine.state(member))

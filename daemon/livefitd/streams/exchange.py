"""Exports of whole streams, written and read. docs/formats.md gives the format."""

import zlib
from typing import Annotated, NamedTuple

import msgpack
from msgspec import Meta, Struct, structs

from livefit.errors import BadRequest, Refused, shown
from livefit.terms.grammar import Formula
from livefit.values import limits
from livefit.values.names import Inputs, checked_inputs, checked_names
from livefitd.decoding import check_limits, to_map, to_struct
from livefitd.engine.state import headers_of, is_sound
from livefitd.stats.sums import inputs_of
from livefitd.stats.variables import make_variables
from livefitd.streams.grouping import grouped
from livefitd.streams.registry import Registry

MAGIC = b"livefit"
VERSION = 2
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
    revision: int = 0
    """Of the source's last change when it held just these samples; see `lineage`."""
    formula: Formula = Formula()


_Int64 = Annotated[int, Meta(le=2**63 - 1)]


class _Content(Struct):
    inputs: list[Inputs]
    formulas: list[Formula]
    names: list[str]
    input_index: list[int]
    sources: list[_Int64]
    revisions: list[_Int64]
    states: list[bytes]


def export(registry: Registry, pattern: str) -> bytes:
    engine, (names, chosen, _) = registry.engine, registry.match(pattern)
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
    parts, latest = [], registry.lineage.revision(registry.number - 1)
    for name, at in members:
        source, variables = int(engine.source[at]), engine.blueprints[at].variables
        is_own = source == engine.source[registry.slot_of[name]]
        revision = latest if is_own else int(engine.revision[at])
        parts.append(
            Part(name, variables.inputs, source, engine.state(at), revision, variables.formula)
        )
    return encode(parts)


def encode(parts: list[Part]) -> bytes:
    kinds = [(part.inputs, part.formula) for part in parts]
    distinct = {kind: at for at, kind in enumerate(dict.fromkeys(kinds))}
    body = msgpack.packb(
        {
            "inputs": [inputs for inputs, _ in distinct],
            "formulas": [formula for _, formula in distinct],
            "names": [part.name for part in parts],
            "input_index": [distinct[kind] for kind in kinds],
            "sources": [part.source for part in parts],
            "revisions": [part.revision for part in parts],
            "states": [part.state for part in parts],
        }
    )
    return b"".join([MAGIC, bytes([VERSION]), zlib.crc32(body).to_bytes(4, "little"), body])


def decode_parts(data: bytes) -> list[Part]:
    """Every part is checked, so that absorbing it is safe."""
    if not data.startswith(MAGIC) or len(data) < _PREFIX_BYTES:
        raise BadRequest("the data are not a livefit export")
    if (version := data[len(MAGIC)]) not in (1, VERSION):
        raise Refused(
            f"the export has format {version}, and this livefit reads up to {VERSION}; upgrade it",
            "version",
        )
    checksum, body = data[len(MAGIC) + 1 : _PREFIX_BYTES], data[_PREFIX_BYTES:]
    if zlib.crc32(body).to_bytes(4, "little") != checksum:
        raise BadRequest("the export is damaged or cut short: its checksum is wrong")
    check_limits(body, "an export")
    lists = to_map(body, "an export")
    if version == 1:
        lists["revisions"] = lists.get("exported")
        lists["formulas"] = (
            [Formula()] * len(lists["inputs"]) if type(lists.get("inputs")) is list else []
        )
    content = to_struct(lists, _Content, "an export")
    inputs, formulas, *by_part = structs.astuple(content)
    if len(inputs) != len(formulas) or len(set(map(len, by_part))) > 1:
        raise BadRequest("the export is damaged: its lists differ in length")
    checked = (checked_inputs(names) if names else () for names in inputs)
    kinds = list(map(make_variables, checked, formulas))
    names, indexes, sources, revisions, states = by_part
    for name, index, state in zip(names, indexes, states, strict=True):
        if not (0 <= index < len(kinds) and is_sound(state)):
            raise _unsound(name)
    forms = zip(indexes, headers_of(states, "timed", "shape"), strict=True)
    for (index, (timed, shape)), alike in grouped(names, forms).items():
        if (timed, inputs_of(shape)) != (kinds[index].timed, len(kinds[index].codes)):
            raise _unsound(alike[0])
    if version == 1:
        revisions = map(revision_of_time, revisions)
    inputs, formulas = [kinds[at].inputs for at in indexes], [kinds[at].formula for at in indexes]
    return list(map(Part, checked_names(names), inputs, sources, states, revisions, formulas))


def revision_of_time(exported: int) -> int:
    """Version 1 ordered exports by the clock. They keep that order, before every later export."""
    return max(exported, 0) - 2**63


def _unsound(name: str) -> BadRequest:
    return BadRequest(f"the export is damaged: the state of {shown(name)} is not sound")

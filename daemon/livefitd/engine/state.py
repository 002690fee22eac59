"""A stream's state as bytes. Checkpoints, exports, Spark and changes of settings all use it.

docs/formats.md gives the layout. Totals are not stored, but summed afresh when a state is read.
"""

import math
from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from livefit.values import limits
from livefit.values.floats import Ints
from livefit.values.times import EARLIEST, LATEST, LONGEST
from livefitd.engine.buckets import new_bucket, place_new_buckets
from livefitd.engine.kept_rows import append_rows
from livefitd.engine.layout import (
    Stream,
    column_rows,
    faded_history,
    faded_total,
    fading_bytes,
    pool_at,
    row_columns,
    rows_between,
    stream_in,
    total_of,
)
from livefitd.engine.sorting import in_order
from livefitd.engine.summing import add_stored
from livefitd.native.jit import entry, kernel, long
from livefitd.native.memory import WORD, address_of, copy_bytes, dtype_of, ints_at, struct_at
from livefitd.stats import fading, screen, sums
from livefitd.stats.fading import fading_at
from livefitd.stats.rows import Rows, copy_rows
from livefitd.stats.screen import REASON_COUNT
from livefitd.stats.sums import NO_TIME, Sums, sums_at

Bytes = NDArray[np.uint8]

_MOST_SAMPLES = 2**53
_LARGEST_MEAN_SQUARE = (2**limits.DEGREE * limits.LARGEST_TERM) ** 2
_TINY = 1e-290
_TERMS, _DEGREE, _LARGEST_WEIGHT = limits.TERMS, limits.DEGREE, limits.LARGEST_WEIGHT


class Header(Struct):
    shape: int
    timed: int
    weighted: int
    half_life: int
    horizon: int
    newest: int
    rows: int
    buckets: int
    skipped: Annotated[Ints, REASON_COUNT]


_HEADER = dtype_of(Header)
_HEADER_BYTES = _HEADER.itemsize
_header_at = struct_at(Header)


def header_of(state: bytes | memoryview) -> Header:
    return Header(*np.frombuffer(state, _HEADER, 1).item())


def headers_of(states: Iterable[bytes | memoryview], *fields: str) -> list[tuple[Any, ...]]:
    """These fields of each state's `Header`."""
    joined = b"".join([state[:_HEADER_BYTES] for state in states])
    return list(np.frombuffer(joined, _HEADER)[list(fields)].tolist())


def is_sound(state: bytes | memoryview, degree: int = 0) -> bool:
    """Whether bytes from outside are safe to absorb, at their own degree or at this one."""
    return _is_sound(np.frombuffer(state, np.uint8), degree)


@entry
def state_bytes(pool_address: int, slot: int) -> int:
    return _state_bytes(stream_in(pool_at(pool_address), slot))


@kernel
def _state_bytes(stream: Stream) -> int:
    rows = (stream.end - stream.head) * row_columns(stream) * WORD
    faded = fading_bytes(stream.shape) if stream.half_life else 0
    return _HEADER_BYTES + rows + stream.bucket_count * sums.size_bytes(stream.shape) + faded


@entry
def write_state(pool_address: int, slot: int, out: Bytes) -> None:
    """Write the state of a settled stream."""
    stream, header = stream_in(pool_at(pool_address), slot), _header_at(address_of(out))
    assert len(out) == _state_bytes(stream)
    header.shape, header.timed, header.weighted = stream.shape, stream.timed, stream.weighted
    header.half_life, header.horizon = stream.half_life, stream.horizon
    header.newest = total_of(stream).last
    header.rows, header.buckets = stream.end - stream.head, stream.bucket_count
    for reason in range(REASON_COUNT):
        header.skipped[reason] = stream.skipped[reason]
    copy_rows(_rows(header), rows_between(stream, stream.head, stream.end))
    copy_bytes(_bucket(header, 0), stream.buckets, header.buckets * sums.size_bytes(stream.shape))
    if stream.half_life:
        faded = address_of(faded_history(stream))
        copy_bytes(_bucket(header, header.buckets), faded, fading_bytes(stream.shape))


@entry
@long
def absorb_state(pool_address: int, slot: int, state: Bytes) -> None:
    """Add a sound state to a stream with the same inputs.

    If the state has buckets, the stream's degree must be no higher, and its half-life the same
    or none.
    """
    pool, header = pool_at(pool_address), _header_at(address_of(state))
    stream = stream_in(pool, slot)
    assert sums.inputs_of(header.shape) == sums.inputs_of(stream.shape)
    for reason in range(REASON_COUNT):
        stream.skipped[reason] += header.skipped[reason]
    earlier = stream.bucket_count
    for at in range(header.buckets):
        added = new_bucket(pool, stream)
        sums.project(added, sums_at(_bucket(header, at)), sums.degree_of(stream.shape))
        add_stored(pool, total_of(stream), added, 1.0)
    place_new_buckets(stream, earlier)
    stream.coarsened = NO_TIME
    if stream.half_life and header.buckets:
        stored = fading_at(_bucket(header, header.buckets))
        for target in (faded_history(stream), faded_total(stream)):
            spare = fading_at(pool.spare)
            copy_bytes(pool.spare, address_of(stored), fading.HEADER_BYTES)
            degree = sums.degree_of(stream.shape)
            sums.project(fading.sums_of(spare), fading.sums_of(stored), degree)
            fading.merge(target, spare)
    append_rows(pool, stream, _rows(header))


@entry
def _is_sound(state: Bytes, degree: int) -> bool:
    header = _header_at(address_of(state))
    if len(state) < _HEADER_BYTES or not _header_is_sound(header, len(state)):
        return False
    rows, shape = _rows(header), header.shape
    wanted = sums.shape_of(sums.inputs_of(shape), degree) if degree else shape
    if not screen.all_usable(rows, wanted):
        return False
    times = ints_at(rows.time)
    earliest = max(header.horizon, EARLIEST)
    if rows.size and not (earliest <= times[0] and times[rows.size - 1] <= header.newest):
        return False
    previous, folded = EARLIEST - 1, 0
    for at in range(header.buckets):
        stored = sums_at(_bucket(header, at))
        is_in_order = previous < stored.first <= stored.last <= header.horizon
        if not (is_in_order and _sums_are_sound(stored, shape) and sums.weight(stored) > 0):
            return False
        previous, folded = stored.last, folded + stored.count
        if folded > _MOST_SAMPLES:
            return False
    if header.half_life and header.buckets:
        return in_order(rows.time, rows.size) and _fading_is_sound(header, folded, previous)
    return in_order(rows.time, rows.size)


@kernel
def _rows(header: Header) -> Rows:
    inputs = sums.inputs_of(header.shape) - header.timed
    address = address_of(header) + _HEADER_BYTES
    return column_rows(address, header.rows * WORD, header.rows, inputs, header.weighted != 0)


@kernel
def _bucket(header: Header, at: int) -> int:
    after_rows = _rows(header).y + (1 + header.weighted) * header.rows * WORD
    return after_rows + at * sums.size_bytes(header.shape)


@kernel
def _header_is_sound(header: Header, size: int) -> bool:
    inputs, degree = sums.inputs_of(header.shape), sums.degree_of(header.shape)
    sound = 1 <= inputs <= _TERMS and 1 <= degree <= _DEGREE and inputs * degree <= _TERMS
    sound &= 0 <= header.timed <= 1 and 0 <= header.weighted <= 1
    sound &= 0 <= header.half_life <= LONGEST and header.horizon <= header.newest
    sound &= 0 <= header.rows <= size and 0 <= header.buckets <= size
    for time in (header.horizon, header.newest):
        sound &= time == NO_TIME or EARLIEST <= time <= LATEST
    for skipped in header.skipped:
        sound &= 0 <= skipped <= _MOST_SAMPLES
    faded = fading_bytes(header.shape) if header.half_life else 0
    return sound and _bucket(header, header.buckets) + faded - address_of(header) == size


@kernel
def _sums_are_sound(stored: Sums, shape: int) -> bool:
    if stored.shape != shape or not 0 < stored.count <= _MOST_SAMPLES:
        return False
    for variable in range(sums.inputs_of(shape) + 1):
        if not abs(sums.origin(stored, variable)) <= 2 * screen.largest_value(shape, variable):
            return False
    weight = sums.weight(stored)
    for i in range(sums.columns_of(shape)):
        squares = sums.product(stored, i, i)[0]
        if not 0 <= squares <= weight * _LARGEST_MEAN_SQUARE:
            return False
        for j in range(i + 1):
            # Cauchy and Schwarz, with room for squares that underflowed.
            bound = math.sqrt(squares + _TINY) * math.sqrt(sums.product(stored, j, j)[0] + _TINY)
            high, low = sums.product(stored, i, j)
            if not abs(low) <= abs(high) <= 2 * bound:
                return False
    return weight <= 2 * _LARGEST_WEIGHT * stored.count


@kernel
def _fading_is_sound(header: Header, folded: int, last: int) -> bool:
    stored = fading_at(_bucket(header, header.buckets))
    summed = fading.sums_of(stored)
    sound = _sums_are_sound(summed, header.shape) and stored.period == last // header.half_life
    first = sums_at(_bucket(header, 0)).first
    sound &= summed.count == folded and summed.first == first and summed.last == last
    for at in range(0, 4, 2):
        sound &= abs(stored.masses[at + 1]) < 0.25 <= stored.masses[at] <= 4.0 * folded
    return sound

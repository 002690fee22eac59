"""How streams lie in memory: one pooled array of headers, each pointing at its own memory.

Nothing checks a raw pointer, so each accessor asserts that it stays inside what was allocated.
"""

from typing import Annotated

from livefit.values.floats import Ints
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, dtype_of, ints_at, release, resize, struct_at
from livefitd.stats import fading, sums
from livefitd.stats.fading import Fading, fading_at
from livefitd.stats.rows import Rows
from livefitd.stats.screen import REASON_COUNT
from livefitd.stats.sums import Sums, sums_at

NO_SLOT = -1
REPORTED_SKIPS = 5


class Stream:
    """The fields that every arriving row touches come first, to share a cache line."""

    rows: int
    """Columns of `capacity` values: time, the other variables, the target, perhaps weight."""
    capacity: int
    end: int
    """Rows from `head` to `settled` are in time order and in the totals; the rest just came."""
    shape: int
    """Its inputs and degree, packed as in `Sums`. 0 marks a free slot."""
    rules: int
    """The address of a `Rule` for each variable, for the target and for the time; or 0."""
    twin: int
    """The slot that keeps this stream's own samples apart from merged ones, if there are any."""
    changed: int
    """The number of the last change to it."""
    trend: bool
    """Whether it has no inputs."""
    timed: bool
    """Whether its last variable is the time."""
    weighted: bool
    given: int
    reading: int
    """These two are as in `Screen`."""
    saved: int
    """The number of the last change that its stored state includes."""
    received: int
    """The daemon's running time when samples last came for it, even if none was taken."""
    ahead: int
    """How many samples in a row were skipped for lying in the future."""
    head: int
    settled: int
    buckets: int
    bucket_count: int
    bucket_capacity: int
    horizon: int
    """The time of the newest sample in a bucket. Rows lie at or after it."""
    clock: int
    """The time from which ages count; see `buckets.set_clock`."""
    coarsened: int
    """The clock when all the buckets last had the widths that their ages call for."""
    totals: int
    """The sums of all samples; with a half-life, then a `Fading` of all and one of the folded."""
    keep: int
    resolution: int
    retain: int
    baseline_start: int
    baseline_end: int
    """Equal if it has no baseline."""
    half_life: int
    expire: int
    family: int
    """The hash of its input names."""
    kind: int
    """The hash of all that decides how a fit of it is planned."""
    derivation: int
    """The hash of how its variables follow from its inputs; 0 if they are its inputs."""
    source: int
    """A random number that stays with these samples through exports and merges."""
    revision: int
    """A change number of its source: at the export for a merged part, else at the last delete."""
    skipped: Annotated[Ints, REASON_COUNT]


class Pool:
    """What the kernels of one daemon share. All but the counts are addresses."""

    streams: int
    capacity: int
    """How many headers there are."""
    allocated_bytes: int
    frugal: int
    """1 while memory is short: streams then take no more spare rows or buckets than they have."""
    tiles: int
    solution: int
    refit: int
    plain: int
    blocks: int
    total: int
    spare: int
    trace: int
    steps: int
    cycle: int
    runs: int
    cells: int
    draft: int
    skips: Annotated[Ints, REASON_COUNT]
    """How many rows of the latest addition were skipped, by reason."""
    skipped_rows: Annotated[Ints, (REASON_COUNT, REPORTED_SKIPS)]


pool_at = struct_at(Pool)
stream_at = struct_at(Stream)
STREAM_BYTES = dtype_of(Stream).itemsize


@kernel
def stream_in(pool: Pool, slot: int) -> Stream:
    assert 0 <= slot < pool.capacity
    return stream_at(pool.streams + slot * STREAM_BYTES)


@kernel
def reallocate(pool: Pool, address: int, old_bytes: int, new_bytes: int) -> int:
    """Resize or free a stream's memory, and keep count."""
    moved = resize(address, new_bytes) if new_bytes else 0
    if not new_bytes:
        release(address)
    pool.allocated_bytes += new_bytes - old_bytes
    return moved


@kernel
def x_columns(stream: Stream) -> int:
    return sums.inputs_of(stream.shape) - stream.timed


@kernel
def row_columns(stream: Stream) -> int:
    return 2 + x_columns(stream) + stream.weighted


@kernel
def column_rows(address: int, stride: int, size: int, inputs: int, weighted: bool) -> Rows:
    """Rows laid out as a stream's are."""
    y = address + (1 + inputs) * stride
    x, weight = address + stride if inputs else 0, y + stride if weighted else 0
    return Rows(size, address, x, inputs, stride, y, weight)


@kernel
def rows_between(stream: Stream, start: int, stop: int) -> Rows:
    assert 0 <= start <= stop <= stream.capacity
    stride = stream.capacity * WORD
    address = stream.rows + start * WORD
    return column_rows(address, stride, stop - start, x_columns(stream), stream.weighted)


@kernel
def row_time(stream: Stream, at: int) -> int:
    assert stream.head <= at < stream.end
    return ints_at(stream.rows)[at]  # type: ignore[no-any-return]


@kernel
def bucket(stream: Stream, at: int) -> Sums:
    assert 0 <= at < stream.bucket_count <= stream.bucket_capacity
    return sums_at(stream.buckets + at * sums.size_bytes(stream.shape))


@kernel
def total_of(stream: Stream) -> Sums:
    assert stream.totals
    return sums_at(stream.totals)


@kernel
def fading_bytes(shape: int) -> int:
    return fading.HEADER_BYTES + sums.size_bytes(shape)


@kernel
def faded_total(stream: Stream) -> Fading:
    assert stream.half_life
    return fading_at(stream.totals + sums.size_bytes(stream.shape))


@kernel
def faded_history(stream: Stream) -> Fading:
    assert stream.half_life
    return fading_at(stream.totals + sums.size_bytes(stream.shape) + fading_bytes(stream.shape))


@kernel
def totals_bytes(stream: Stream) -> int:
    faded = 2 * fading_bytes(stream.shape) if stream.half_life else 0
    return sums.size_bytes(stream.shape) + faded


@kernel
def memory_bytes(stream: Stream) -> int:
    rows = stream.capacity * row_columns(stream) * WORD
    buckets = stream.bucket_capacity * sums.size_bytes(stream.shape)
    return STREAM_BYTES + rows + buckets + totals_bytes(stream)

"""Sums a selection of buckets and rows: whole, as contiguous blocks, or as cells."""

import math

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Floats
from livefitd.engine.layout import (
    Pool,
    Stream,
    bucket,
    faded_total,
    pool_at,
    rows_between,
    stream_in,
)
from livefitd.engine.spans import ANSWERED, SELECTION_BYTES, Selection, omit_ties, selection_at
from livefitd.native.jit import entry, kernel, long
from livefitd.native.memory import WORD, address_of, floats_at
from livefitd.stats import fading, sums
from livefitd.stats.accumulate import CHUNK_ROWS, Tiles, add_rows, tiles_at
from livefitd.stats.estimate import BLOCK_COUNT
from livefitd.stats.jackknife import ENOUGH_SAMPLES, block, blocks_at
from livefitd.stats.rows import Rows, part
from livefitd.stats.sums import Sums, sums_at

_GIANT_SHARES = 1.5  # a bucket that holds more shares of the samples gets a block to itself


@kernel
def add_stored(pool: Pool, target: Sums, stored: Sums, factor: float) -> None:
    spare = sums_at(pool.spare)
    sums.copy(spare, stored)
    if factor != 1:
        sums.scale(spare, factor)
    sums.merge(target, spare)


@kernel
def selected_count(stream: Stream, found: Selection) -> int:
    count = found.stop_row - found.first_row
    for at in range(found.first_bucket, found.stop_bucket):
        count += bucket(stream, at).count
    return count


@entry
@long
def sum_cells(
    pool_address: int, slots: NDArray[np.int32], selections: int, shares: Floats, out: int
) -> None:
    """Cut each selection into cells that end at these shares of its samples.

    A bucket goes to the cell that holds its middle, so a cell may be empty.
    """
    pool = pool_at(pool_address)
    for at in range(len(slots)):
        stream, found = stream_in(pool, slots[at]), selection_at(selections + at * SELECTION_BYTES)
        omit_ties(stream, found)
        count = selected_count(stream, found) if found.refusal == ANSWERED else 0
        done, next_bucket, row = 0, found.first_bucket, found.first_row
        for share in shares:
            cell, out, end = sums_at(out), out + sums.size_bytes(stream.shape), round(share * count)
            sums.clear(cell, stream.shape)
            while next_bucket < found.stop_bucket:
                stored = bucket(stream, next_bucket)
                if done + stored.count // 2 >= end:
                    break
                add_stored(pool, cell, stored, 1.0)
                done, next_bucket = done + stored.count, next_bucket + 1
            if next_bucket >= found.stop_bucket and end > done:
                add_rows(cell, rows_between(stream, row, row + end - done), tiles_at(pool.tiles))
                row, done = row + end - done, end


@kernel
def sum_blocks(
    pool: Pool,
    stream: Stream,
    found: Selection,
    rows: Rows,
    block_count: int,
    fades: bool,
    is_series: bool,
) -> None:
    """Fill the pool's blocks with equal shares of the samples, or of their faded weight.

    A bucket is never split. If it fades, it does so as one, which is close enough for errors.
    Unless time is an input, small blocks can speak for large ones, so a bucket that holds most of
    the samples counts as one share.
    """
    blocks, tiles = blocks_at(pool.blocks), tiles_at(pool.tiles)
    faded = faded_total(stream) if fades else fading.fading_at(0)
    for at in range(BLOCK_COUNT):
        sums.clear(block(blocks, at), stream.shape)
    share = (fading.mass(faded) if fades else selected_count(stream, found)) / block_count
    blocks.uneven = 0
    if block_count > 1 and not is_series:
        even, share = share, _share_beside_giants(stream, found, share, block_count, fades)
        blocks.uneven = share < even
    largest = share if blocks.uneven else math.inf
    newest = fading.factor(faded, fading.sums_of(faded).last, stream.half_life) if fades else 1.0
    filled = 0.0
    for at in range(found.first_bucket, found.stop_bucket):
        stored = bucket(stream, at)
        factor = _fading_factor(stream, stored) if fades else 1.0
        mass = min(factor * stored.count, largest)
        index = _block_at(filled + mass / 2, share, block_count)
        add_stored(pool, block(blocks, index), stored, factor)
        filled += mass
    for start in range(0, rows.size, CHUNK_ROWS):
        chunk, done = part(rows, start, CHUNK_ROWS), 0
        if fades:
            fading.write_factors(faded, chunk, stream.half_life, tiles.weights)
        while done < chunk.size:
            index = _block_at(filled + 1e-9 * share, share, block_count)
            room = (index + 1) * share - filled if index < block_count - 1 else math.inf
            size, taken = _rows_that_fill(tiles, done, chunk.size, room, fades)
            piece = part(chunk, done, size)
            if fades:
                factors = floats_at(address_of(tiles.weights) + done * WORD)
                piece = fading.apply_weights(piece, factors)
            add_rows(block(blocks, index), piece, tiles)
            filled, done = filled + taken, done + size
    for at in range(block_count if fades else 0):
        sums.scale(block(blocks, at), 1 / newest)


@kernel
def _fading_factor(stream: Stream, stored: Sums) -> float:
    middle = stored.first + (stored.last - stored.first) // 2
    return fading.factor(faded_total(stream), middle, stream.half_life)


@kernel
def _share_beside_giants(
    stream: Stream, found: Selection, share: float, block_count: int, fades: bool
) -> float:
    """What each other block gets, once every bucket of well over a share has one to itself."""
    total = share * block_count
    for _ in range(block_count):
        giants, rest = 0, total
        for at in range(found.first_bucket, found.stop_bucket):
            stored = bucket(stream, at)
            mass = stored.count * (_fading_factor(stream, stored) if fades else 1.0)
            if mass > _GIANT_SHARES * share:
                giants, rest = giants + 1, rest - mass
        if not 0 < giants < block_count or rest < ENOUGH_SAMPLES:
            break
        share = rest / (block_count - giants)
    return share


@kernel
def _block_at(filled: float, share: float, block_count: int) -> int:
    return min(max(int(filled / share), 0), block_count - 1)


@kernel
def _rows_that_fill(
    tiles: Tiles, start: int, stop: int, room: float, fades: bool
) -> tuple[int, float]:
    if not fades:
        size = max(math.ceil(min(room - 1e-6, stop - start)), 1)
        return size, float(size)
    at, taken = start + 1, tiles.weights[start]
    while at < stop and taken < room:
        at, taken = at + 1, taken + tiles.weights[at]
    return at - start, taken

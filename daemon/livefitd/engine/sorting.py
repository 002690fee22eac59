"""Puts a stream's late rows in their place. Equal times keep their order of arrival."""

from livefit.values.floats import Ints
from livefitd.engine.layout import Stream, row_columns, row_time
from livefitd.native.jit import kernel
from livefitd.native.memory import WORD, copy_bytes, ints_at, release, resize
from livefitd.stats.order import count_before


@kernel
def in_order(times: int, size: int) -> bool:
    values, steps_back = ints_at(times), 0
    for at in range(size - 1):
        steps_back += values[at + 1] < values[at]
    return steps_back == 0


@kernel
def sort_new_rows(stream: Stream) -> None:
    """Order the rows that are not settled, among themselves."""
    size, times = stream.end - stream.settled, stream.rows + stream.settled * WORD
    if in_order(times, size):
        return
    scratch = resize(0, 2 * size * WORD)
    order, spare = scratch, scratch + size * WORD
    for at in range(size):
        ints_at(order)[at] = at
    width = 1
    while width < size:
        for start in range(0, size, 2 * width):
            middle, stop = min(start + width, size), min(start + 2 * width, size)
            _merge_runs(ints_at(times), ints_at(order), ints_at(spare), start, middle, stop)
        order, spare, width = spare, order, 2 * width
    for column in range(row_columns(stream)):
        values = times + column * stream.capacity * WORD
        for at in range(size):
            ints_at(spare)[at] = ints_at(values)[ints_at(order)[at]]
        copy_bytes(values, spare, size * WORD)
    release(scratch)


@kernel
def _merge_runs(times: Ints, order: Ints, merged: Ints, start: int, middle: int, stop: int) -> None:
    left, right = start, middle
    while left < middle and right < stop:
        takes_right = times[order[right]] < times[order[left]]
        merged[left + right - middle] = order[right] if takes_right else order[left]
        left, right = left + 1 - takes_right, right + takes_right
    for at in range(left, middle):
        merged[at + right - middle] = order[at]
    for at in range(right, stop):
        merged[at] = order[at]


@kernel
def interleave_new_rows(stream: Stream) -> None:
    """Merge the new rows, once they are sorted, in among the settled ones."""
    size, head, settled = stream.end - stream.settled, stream.head, stream.settled
    if settled == head or row_time(stream, settled - 1) <= row_time(stream, settled):
        return
    scratch = resize(0, 2 * size * WORD)
    places, waiting, place = ints_at(scratch), scratch + size * WORD, head
    for at in range(size):
        time = row_time(stream, settled + at)
        place += count_before(stream.rows + place * WORD, settled - place, time + 1)
        places[at] = place
    for column in range(row_columns(stream)):
        values, stop = stream.rows + column * stream.capacity * WORD, settled
        copy_bytes(waiting, values + settled * WORD, size * WORD)
        for at in range(size - 1, -1, -1):
            if places[at] < stop:
                later = values + places[at] * WORD
                copy_bytes(later + (at + 1) * WORD, later, (stop - places[at]) * WORD)
                stop = places[at]
            ints_at(values)[stop + at] = ints_at(waiting)[at]
    release(scratch)

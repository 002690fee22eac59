"""The log's entries, and their stored form."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from livefitd.engine.face import Addition
from livefitd.storage.commit import LOG, Record

_RECORD_BYTES = 1 << 20
_LEAST_COST_BYTES = 2048  # replaying any entry takes as long as this much data


class Entry(NamedTuple):
    number: int
    addition: Addition
    running: int
    """The daemon's running time when it came."""


def row_bytes(addition: Addition) -> int:
    return addition.time.nbytes + addition.x.nbytes + addition.y.nbytes + addition.weight.nbytes


def cost(addition: Addition) -> int:
    return max(row_bytes(addition), _LEAST_COST_BYTES)


def joined(entries: Iterable[Entry]) -> list[Entry]:
    """One commit's entries, with small ones joined. Each stream's rows keep their order.

    A trickle of samples would otherwise be mostly overhead, on the disk and in a replay. States
    are saved only between commits, so each includes all of a joined entry or none of it.
    """
    by_inputs = defaultdict(list)
    for entry in entries:
        by_inputs[len(entry.addition.x) // len(entry.addition.y)].append(entry)
    result: list[Entry] = []
    for alike in by_inputs.values():
        for (small, _), group in groupby(alike, _small_and_weighted):
            run = list(group)
            result += _join(run) if small else run
    return sorted(result, key=lambda entry: entry.number)


def _small_and_weighted(entry: Entry) -> tuple[bool, bool]:
    return row_bytes(entry.addition) < _LEAST_COST_BYTES, len(entry.addition.weight) > 0


def _join(run: list[Entry]) -> list[Entry]:
    if len(run) == 1:
        return run
    slots, times, xs, ys, weights, latests = zip(*(entry.addition for entry in run), strict=True)
    time, sizes = np.concatenate(times), list(map(len, ys))
    if time.max() > min(latests):  # whether a row is in the future depends on its own entry
        return run
    counts = np.array(list(map(len, slots)))  # one for all of an entry's rows, or one for each
    slot = np.concatenate(slots).repeat((np.array(sizes) // counts).repeat(counts))
    slot = slot[:1] if (slot == slot[0]).all() else slot
    x = np.concatenate([each.reshape(-1, size) for each, size in zip(xs, sizes, strict=True)], 1)
    columns = time, x.ravel(), np.concatenate(ys), np.concatenate(weights)
    return [run[-1]._replace(addition=Addition(slot, *columns, latests[-1]))]


def to_records(entries: list[Entry]) -> list[Record]:
    """Entries share a record. Slots that repeat those before, as a fleet's do, are nil."""
    records: list[Record] = []
    size, previous = _RECORD_BYTES, b""
    for number, addition, running in entries:
        if size >= _RECORD_BYTES and not (records and records[-1].key == number):
            records.append(Record(LOG, number, []))
            size = 0
        _, time, *values, _ = addition
        one_time = time[0] == time[-1] and (time == time[0]).all()
        columns = int(time[0]) if one_time else time.data, *(each.data for each in values)
        slots = addition.slots.tobytes()
        records[-1].value.append(
            [number, running, addition.latest, None if slots == previous else slots, *columns]
        )
        size, previous = size + cost(addition), slots
    return records


def from_records(records: Iterable[Record]) -> Iterator[Entry]:
    slots = b""
    for record in records:
        for number, running, latest, new_slots, time, *values in record.value:
            slots = new_slots or slots
            x, y, weight = map(np.frombuffer, values)
            times = np.full(len(y), time) if type(time) is int else np.frombuffer(time, np.int64)
            addition = Addition(np.frombuffer(slots, np.int32), times, x, y, weight, latest)
            yield Entry(number, addition, running)

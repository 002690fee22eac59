"""Sends samples to the daemon and keeps the account."""

import logging
from collections import Counter, deque
from collections.abc import Callable
from itertools import pairwise, starmap
from threading import Event
from time import monotonic, time_ns
from typing import NamedTuple

import numpy as np

from livefit import Client, Receipt, Refused, Timeout
from livefit.calls import Cursor
from livefit.delivery.change import Change
from livefit.errors import shown
from livefit.values import limits
from livefit.values.batch import Batch, make_batch
from livefit.values.floats import Ints
from livefit.values.times import MISSING
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.raw import Fault
from livefitd.feeds.samples import Output, Samples
from livefitd.feeds.sources.pace import Pace
from livefitd.feeds.tally import LISTED_LINES, Tally

log = logging.getLogger("livefitd.feeds")

_CHANGE_BYTES = 4 << 20
_HURRIED_SECONDS = 0.1
_OVERDUE_SECONDS = 2.0
"""Twice the time in which the daemon commits what nobody waits for."""


class _Sent(NamedTuple):
    change: Change
    lines: Ints
    blanks: Ints
    """Rows that the feed skipped, sent with no y so that their stream counts them, as missing."""
    at: float
    witness: Tally | None


class Feeder:
    def __init__(self, client: Client, mapping: Mapping, tally: Tally) -> None:
        self.client, self.tally, self._mapping = client, tally, mapping
        self._sent: deque[_Sent] = deque()
        self._counted: Counter[str] = Counter()
        """How much of the client's next receipt is in the tally already, or does not belong."""
        self._sent_bytes = self._late_bytes = 0
        """The size of `_sent`, and of what has had to wait for memory since the last receipt."""
        self._has_witnesses = self._is_waiting = False

    def send(
        self,
        samples: Samples,
        done: dict[str, int] | None = None,
        cursor: Callable[[str, int], Cursor] | None = None,
        witness: Tally | None = None,
    ) -> None:
        """Send the rows that lie beyond the line that is `done` for each output.

        `cursor` gives the move for a change that brings an output up to a line. A `witness`
        is told of these rows' skips too. It can pass on a refusal, which then ends nothing.
        """
        rows, tally = samples.rows, self.tally
        done = done or dict.fromkeys(self._mapping.y, 0)
        floor = min(done.values())
        tally.read += len(rows.lines) - int(np.searchsorted(rows.lines, floor, "right"))
        tally.note(rows.notes)
        for kind, line in rows.ignored:
            if line > floor:
                tally.ignore(kind, line)
        size = _CHANGE_BYTES // (8 * (len(self._mapping.x) + 2))
        for output in samples.outputs:
            first = int(np.searchsorted(rows.lines, done[output.y], "right"))
            if witness:
                count_faults(witness, samples, output, self._mapping, slice(first, None))
            # A line may give several rows, and a cursor cannot stand among them.
            cuts = np.searchsorted(rows.lines, rows.lines[first::size]).tolist()
            for part in starmap(slice, pairwise(dict.fromkeys([*cuts, len(rows.lines)]))):
                if prepared := self._prepare(samples, output, part):
                    batch, lines, blanks = prepared
                    move = cursor(output.y, int(rows.lines[part][-1])) if cursor else None
                    self._sent_bytes += batch.size_bytes
                    change = self.client.submit(batch, move)
                    self._sent.append(_Sent(change, lines, blanks, monotonic(), witness))
                    self._has_witnesses = witness is not None
        self._collect()

    def settle(self, patient_until: Event | None = None) -> None:
        """Wait for the daemon's disk. A live feed outlasts an outage, until it is stopped."""
        while error := self.hurry():
            if patient_until is None or patient_until.is_set():
                raise error
            self._warn_once(error)

    def pace(self, stop: Event) -> Pace:
        """A live source goes on in an outage, so that its rows keep their times of arrival."""

        def poll() -> bool:
            self._collect()
            if self._late_bytes + self._sent_bytes > limits.CLIENT_BUFFER_BYTES // 2:
                self.settle(stop)
            elif self._sent and monotonic() > self._sent[0].at + _OVERDUE_SECONDS:
                self._warn_once(self.hurry(0))
            return not self._sent and not self._late_bytes

        return Pace(poll, lambda: self.hurry(_HURRIED_SECONDS), lambda: self.settle(stop))

    def hurry(self, timeout: float | None = None) -> Timeout | None:
        """Commit now, and wait for it so long. Returns why that was not enough."""
        try:
            receipt = self.client.flush(timeout)
        except Timeout as error:
            return error
        except Refused:
            if not self._has_witnesses:
                raise
            return self.hurry(timeout)
        self._collect()
        self._count_late(receipt)
        self._is_waiting = False
        return None

    def awaits(self, witness: Tally) -> bool:
        """Whether the rows that this witness saw may not be on disk yet."""
        self._collect()
        return self._late_bytes > 0 or any(each.witness is witness for each in self._sent)

    def _warn_once(self, error: Timeout | None) -> None:
        if error and not self._is_waiting:
            log.warning("still trying: %s", error)
            self._is_waiting = True

    def _prepare(
        self, samples: Samples, output: Output, part: slice
    ) -> tuple[Batch, Ints, Ints] | None:
        mapping, tally = self._mapping, self.tally
        lines, index = samples.rows.lines[part], samples.names.of_row
        index = None if index is None else index[part]
        faults = None if output.faults is None else output.faults[part]
        good = slice(None) if faults is None else faults == 0
        if faults is not None:
            count_faults(tally, samples, output, mapping, part)
        values = {name: samples.numbers[name].values[part] for name in mapping.used_by(output.y)}
        times = samples.time.values[part].astype(np.int64, copy=False) if samples.time else None
        if len(lines[good]):
            for name, column in values.items():
                tally.widen(name, column[good])
            if times is not None:
                tally.widen_times(times[good])
            if not tally.streams.issuperset(output.streams):
                keys = [0] if index is None else np.flatnonzero(np.bincount(index[good])).tolist()
                tally.streams.update(filter(None, map(output.streams.__getitem__, keys)))
        y = values[output.y]
        if faults is not None:
            y = np.where(faults, np.nan, y)
            times = None if times is None else np.where(faults, MISSING, times)
        # Rows with no name are dropped below.
        names = output.streams if faults is None else [name or "-" for name in output.streams]
        x = {name: values[column] for name, column in mapping.inputs.items()} or None
        weight = values[mapping.weight] if mapping.weight else None
        when = time_ns() if times is None else times
        batch = make_batch(names[0] if index is None else names, x, y, weight, when, index)
        if faults is None:
            return batch, lines, np.empty(0, np.int64)
        # A skipped row counts in its stream, but must not bring a stream into being.
        exists = np.array([name in tally.streams for name in output.streams])
        kept = exists.repeat(len(lines)) if index is None else exists[index]
        if not kept.any():
            return None
        return batch.take(kept), lines[kept], np.flatnonzero(faults[kept])

    def _collect(self) -> None:
        while self._sent and self._sent[0].change.done:
            change, lines, blanks, _, witness = self._sent.popleft()
            self._sent_bytes -= change.size_bytes
            reply = change.reply or {"added": 0}
            if change.error or "refused" in reply:
                if not witness or not isinstance(change.error, Refused | None):
                    self.client.flush()  # raises the refusal
                    continue
                why = str(change.error or reply["refused"][0]["message"])
                skipped = sum(each["count"] for each in reply.get("skips", {}).values())
                for tally in (self.tally, witness):
                    tally.skip("refused", change.samples - reply["added"] - skipped, [], why)
            if "no_room" in reply:
                if not self._late_bytes:
                    log.warning("holding samples for later: %s", reply["no_room"]["message"])
                late = change.without_room(reply)
                self._late_bytes += max(1, change.size_bytes * int(late.sum()) // len(late))
                self._counted["missing"] += int(late[blanks].sum())
                lines, blanks = lines[~late], np.cumsum(~late)[blanks[~late[blanks]]] - 1
            self.tally.added += reply["added"]
            self._counted["added"] += reply["added"]
            for reason, skips in reply.get("skips", {}).items():
                self._counted[reason] += skips["count"]
                if count := skips["count"] - (len(blanks) if reason == "missing" else 0):
                    rows = np.setdiff1d(skips["rows"], blanks)
                    for tally in filter(None, [self.tally, witness]):
                        tally.skip(reason, count, lines[rows].tolist(), skips["message"])

    def _count_late(self, receipt: Receipt) -> None:
        """The client resends samples that found no room, so only its receipt tells their fate."""
        if self._late_bytes:
            self.tally.added += receipt.added - self._counted["added"]
            for reason, count in (Counter(receipt.reasons) - self._counted).items():
                self.tally.skip(reason, count, [], "the daemon skipped it after a wait for memory")
        self._counted, self._late_bytes = Counter(), 0


def count_faults(
    tally: Tally, samples: Samples, output: Output, mapping: Mapping, part: slice
) -> None:
    if output.faults is None:
        return
    faults = output.faults[part]
    for code in np.flatnonzero(np.bincount(faults)[1:]).tolist():
        fault = Fault(code + 1)
        rows = np.flatnonzero(faults == fault) + part.start
        message = explain(samples, output, int(rows[0]), mapping)
        lines = samples.rows.lines[rows[:LISTED_LINES]].tolist()
        tally.skip(fault.name.lower(), len(rows), lines, message)


def explain(samples: Samples, output: Output, row: int, mapping: Mapping) -> str:
    """Why a row is skipped, with the cell at fault."""
    fault = Fault(0 if output.faults is None else output.faults[row])
    suspects = [(mapping.time, samples.time)]
    suspects += [
        ((name,), samples.numbers[name]) for name in mapping.used_by(*filter(None, [output.y]))
    ]
    for names, column in suspects:
        if column and column.faults is not None and column.faults[row] == fault:
            if fault == Fault.AMBIGUOUS and column.doubt:
                return column.doubt
            if not names or (column is samples.time and samples.rows.stamps is not None):
                break
            cells = (samples.rows.cells[name][row] for name in names)
            text = " ".join(str(cell) for cell in cells if cell is not None)
            place = " and ".join(map(shown, names))
            why = f"{fault.explanation}: {shown(text) if text else 'nothing'} in {place}"
            advice = None if text else mapping.advice_for(names)
            return f"{why}. {advice}" if advice else why
    return fault.explanation

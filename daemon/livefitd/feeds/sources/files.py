"""Feeds a file, from where an earlier feed of it left off."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from livefit import Refused
from livefit.results.display import counted
from livefitd.feeds.feeder import Feeder
from livefitd.feeds.raw import FeedError, RawRows
from livefitd.feeds.samples import Converter, Samples
from livefitd.feeds.sources.bookmarks import Bookmarks
from livefitd.feeds.sources.codes import CodeGuard
from livefitd.feeds.sources.disk import File


def file_samples(file: File, converter: Converter) -> Iterator[Samples]:
    """Stops at an ambiguous value, unless the rest of the file shows what it means."""
    for rows in _read_ahead(file.rows()):
        samples = converter.convert(rows)
        if samples.doubt:
            samples = _look_ahead(file, converter, rows) or samples
        yield certain(samples)


def _read_ahead(batches: Iterator[RawRows]) -> Iterator[RawRows]:
    """Parses the next chunk while the caller sends this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (rows := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield rows


def certain(samples: Samples) -> Samples:
    if samples.doubt:
        raise FeedError(f"line {samples.doubt}")
    return samples


def _look_ahead(file: File, converter: Converter, rows: RawRows) -> Samples | None:
    scout = Converter(converter.mapping)
    for ahead in file.afresh().rows():
        if ahead.end > rows.end:
            scout.convert(ahead)
            if converter.learn_from(scout) and not (samples := converter.convert(rows)).doubt:
                return samples
    return None


def feed_file(
    file: File,
    converter: Converter,
    feeder: Feeder,
    *,
    again: bool,
    stop: Event,
    progress: Callable[[float], None],
) -> None:
    """Rows that were fed before are read again but not sent, since they show how to read on."""
    tally = feeder.tally
    marks = Bookmarks(feeder.client, file, converter.mapping, again)
    tally.resumed_after = min(marks.done.values())
    if marks.nothing_new:
        return
    guard = CodeGuard(file, converter.mapping, stop, tally.resumed_after, feeder.client.settings)
    guard.check_file()
    end, fed = 0, dict.fromkeys(marks.done, 0)
    try:
        for samples in file_samples(file, converter):
            guard.check_batch(samples, has_added=tally.read > 0)
            if stop.is_set():
                tally.interrupted = True
                break
            feeder.send(samples, marks.done, marks.move)
            end, lines = samples.rows.end, samples.rows.lines
            for y, _, faults in samples.outputs:
                good = lines[-1:] if faults is None else lines[faults == 0]
                fed[y] = int(good.max(initial=fed[y]))
            progress(file.fraction)
        else:
            marks.finish(end, fed)
        feeder.settle()
    except FeedError as error:
        feeder.settle()
        if tally.added:
            added = counted(tally.added, "sample")
            raise FeedError(f"{error}. Before that, the feed added {added}") from None
        raise
    except Refused as error:
        if error.code != "cursor_moved":
            raise
        raise FeedError("another feed of this file is running, or a stream was dropped") from None
    if file.unterminated_line == end:
        tally.notes[f"line {end} has no newline; nothing is writing it, so it was read"] = None
    if file.waiting:
        note = "the last line has no newline and is left for later: the file is being written"
        tally.notes[note] = None

"""All that is known of the store's format version 1, which is read only to be replaced.

Its table is the present one. It has no file of recent commits, a state lies inside its record's
msgpack, and a producer's replies are a map.
"""

from collections.abc import Iterator
from typing import Any

from livefitd.storage import table
from livefitd.storage.commit import CURSOR, FED, LOG, META, PATTERN, PRODUCER, Record
from livefitd.storage.journal import Journal
from livefitd.storage.reader import Reader
from livefitd.streams.registry import Registry


class OldStore:
    """Restore from it, then call `finish`."""

    def __init__(self, reader: Reader) -> None:
        self._connection = reader.connection

    def read(self, kind: int) -> Iterator[Record]:
        """Its records in their present form, but for the log, which `finish` replays."""
        return iter(()) if kind == LOG else self._records(kind)

    def finish(self, registry: Registry, journal: Journal) -> list[Record]:
        """Have the next commit save every stream. Returns what else a new store needs."""
        journal.replay(self._records(LOG))
        registry.engine.find_free()
        registry.room.review()
        registry.rewritten.update(registry.name_of)
        kinds = PRODUCER, CURSOR, FED, PATTERN, META
        return [record for kind in kinds for record in self._records(kind)]

    def _records(self, kind: int) -> Iterator[Record]:
        for key, body in table.bodies(self._connection, kind):
            value = table.unpack_value(body)
            body.clear()  # or a state would be held twice
            yield Record(kind, key, _converted(kind, value))


def _converted(kind: int, value: Any) -> Any:
    if kind == PRODUCER:
        *fields, replies = value
        return *fields, [replies[seq] for seq in sorted(replies)]
    return value

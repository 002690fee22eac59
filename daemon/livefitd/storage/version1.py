"""All that is known of the store's format version 1, which is read only to be replaced.

Its table is the present one. It has no file of recent commits, a state lies inside its record's
msgpack, and a producer's replies are a map. It has no running time, and orders exports by a clock.
"""

from collections.abc import Iterator
from typing import Any

from livefitd.engine.blueprint import Blueprint, make_blueprint
from livefitd.stats.rules import TIME
from livefitd.storage import table
from livefitd.storage.commit import CURSOR, FED, LOG, META, PATTERN, PRODUCER, STREAM, Key, Record
from livefitd.storage.journal import Journal
from livefitd.storage.reader import Reader
from livefitd.streams.exchange import revision_of_time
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
        engine = registry.engine
        ruled = {slot: each for slot, each in engine.blueprints.items() if each.rules}
        for slot, blueprint in ruled.items():
            engine.adjust([slot], _without_time_rule(blueprint))
        journal.replay(self._records(LOG))
        for slot, blueprint in ruled.items():
            engine.adjust([slot], blueprint)
        engine.find_free()
        registry.room.review()
        registry.rewritten.update(registry.name_of)
        kinds = PRODUCER, CURSOR, FED, PATTERN, META
        return [record for kind in kinds for record in self._records(kind)]

    def _records(self, kind: int) -> Iterator[Record]:
        for key, body in table.bodies(self._connection, kind):
            value = table.unpack_value(body)
            body.clear()  # or a state would be held twice
            yield Record(kind, key, _converted(kind, key, value))


def _without_time_rule(blueprint: Blueprint) -> Blueprint:
    """Version 1 ignored a rule on the time, so it had taken the logged rows that break one."""
    if TIME in blueprint.inputs:
        return blueprint
    settings = blueprint.settings
    missing, valid = (
        tuple(rule for rule in rules if rule[0] != TIME)
        for rules in (settings.missing, settings.valid)
    )
    return make_blueprint(blueprint.inputs, settings._replace(missing=missing, valid=valid))


def _converted(kind: int, key: Key, value: Any) -> Any:
    if kind == STREAM:
        *identity, exported, saved, state = value
        return *identity, exported and revision_of_time(exported), 0, saved, state
    if kind == LOG:
        return [(number, 0, *rest) for number, *rest in value]
    if (kind, key) == (META, "progress"):
        return *value, 0
    if kind == PRODUCER:
        *fields, replies = value
        return *fields, [replies[seq] for seq in sorted(replies)]
    return value

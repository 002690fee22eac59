"""What streams with the same inputs and settings share."""

import logging
from dataclasses import dataclass
from functools import lru_cache

from livefit.values.names import Inputs
from livefitd.engine.layout import Stream
from livefitd.engine.settings import Settings
from livefitd.native.memory import Allocation, allocate, dtype_of
from livefitd.stats.choices import checked_shape
from livefitd.stats.rules import ALL_COLUMNS, TIME, ColumnRule, column_rules
from livefitd.stats.screen import Rule

log = logging.getLogger("livefitd")

STREAM = dtype_of(Stream)
ADJUSTABLE = ["keep", "resolution", "retain", "expire"]
"""The settings that are fields of a `Stream`, and on which its sums do not depend."""


@dataclass(frozen=True, slots=True, eq=False)
class Blueprint:
    inputs: Inputs
    settings: Settings
    shape: int
    header: Allocation
    """A `Stream` that holds only its settings."""
    rules: Allocation | None
    """Streams point into this, and keep it alive by holding their blueprint."""


def family_of(inputs: Inputs) -> int:
    return hash(inputs)


@lru_cache(maxsize=4096)
def make_blueprint(inputs: Inputs, settings: Settings) -> Blueprint:
    shape = checked_shape(inputs, settings.degree)
    header, rules = allocate(STREAM), _make_rules(inputs, settings)
    fields = header.array[0]
    fields["shape"], fields["trend"], fields["family"] = shape, not inputs, family_of(inputs)
    fields["rules"] = rules.address if rules else 0
    for name in (*ADJUSTABLE, "half_life"):
        fields[name] = getattr(settings, name)
    return Blueprint(inputs, settings, shape, header, rules)


def _make_rules(inputs: Inputs, settings: Settings) -> Allocation | None:
    if not settings.missing and not settings.valid:
        return None
    # "y" always means the output, so only a rule for all columns reaches an input of that name.
    columns = [*(ALL_COLUMNS if name == "y" else name for name in inputs or (TIME,)), "y"]
    missing, valid, timing = dict(settings.missing), dict(settings.valid), ColumnRule()
    if TIME not in inputs:
        timing = ColumnRule(missing.pop(TIME, ()), *valid.pop(TIME, ()))
    by_column, unknown = column_rules(columns, ["y"], missing, valid)
    if unknown:
        log.warning("missing or valid names %r, but a stream has only %r", unknown, columns)
    rules = allocate(dtype_of(Rule), len(columns) + 1)
    for rule, given in zip(
        rules.array, [*map(by_column.__getitem__, columns), timing], strict=True
    ):
        markers = given.markers if given is timing else given.numbers()
        rule["low"], rule["high"] = given.low, given.high
        rule["missing_count"], rule["missing"][: len(markers)] = len(markers), markers
    return rules

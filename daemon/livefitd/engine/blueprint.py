"""What streams with the same inputs and settings share."""

import logging
from dataclasses import dataclass
from functools import lru_cache

from livefit.values.names import Inputs
from livefitd.engine.layout import Stream
from livefitd.engine.settings import Settings
from livefitd.native.memory import Allocation, allocate, dtype_of
from livefitd.stats.choices import checked_shape
from livefitd.stats.rules import ALL_COLUMNS, column_rules
from livefitd.stats.screen import Rule

log = logging.getLogger("livefitd")

STREAM = dtype_of(Stream)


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
    for name in ("keep", "resolution", "retain", "half_life"):
        fields[name] = getattr(settings, name)
    return Blueprint(inputs, settings, shape, header, rules)


def _make_rules(inputs: Inputs, settings: Settings) -> Allocation | None:
    if not settings.missing and not settings.valid:
        return None
    # "y" always means the output, so only a rule for all columns reaches an input of that name.
    columns = [*(ALL_COLUMNS if name == "y" else name for name in inputs or ("time",)), "y"]
    by_column, unknown = column_rules(columns, ["y"], dict(settings.missing), dict(settings.valid))
    if unknown:
        log.warning("missing or valid names %r, but a stream has only %r", unknown, columns)
    rules = allocate(dtype_of(Rule), len(columns))
    for rule, column in zip(rules.array, columns, strict=True):
        markers = by_column[column].numbers()
        rule["low"], rule["high"] = by_column[column].low, by_column[column].high
        rule["missing_count"], rule["missing"][: len(markers)] = len(markers), markers
    return rules

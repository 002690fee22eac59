"""What streams with the same inputs and settings share."""

import logging
from dataclasses import dataclass
from functools import lru_cache

from livefit.values.names import Inputs
from livefitd.engine.layout import Stream
from livefitd.engine.settings import Settings
from livefitd.native.memory import Block, layout, new_block
from livefitd.stats.choices import checked_shape
from livefitd.stats.rules import ALL_COLUMNS, column_rules
from livefitd.stats.screen import Rule

log = logging.getLogger("livefitd")

STREAM = layout(Stream)


@dataclass(frozen=True, slots=True, eq=False)
class Template:
    inputs: Inputs
    settings: Settings
    shape: int
    header: Block
    """A `Stream` that holds only its settings."""
    rules: Block | None
    """Streams point into this, and keep it alive by holding their template."""


def family_of(inputs: Inputs) -> int:
    return hash(inputs)


@lru_cache(maxsize=4096)
def make_template(inputs: Inputs, settings: Settings) -> Template:
    shape = checked_shape(inputs, settings.degree)
    header, rules = new_block(STREAM), _make_rules(inputs, settings)
    fields = header.array[0]
    fields["shape"], fields["trend"], fields["family"] = shape, not inputs, family_of(inputs)
    fields["rules"] = rules.address if rules else 0
    for name in ("keep", "resolution", "retain", "half_life"):
        fields[name] = getattr(settings, name)
    return Template(inputs, settings, shape, header, rules)


def _make_rules(inputs: Inputs, settings: Settings) -> Block | None:
    if not settings.missing and not settings.valid:
        return None
    # "y" always means the output, so only a rule for all columns reaches an input of that name.
    columns = [*(ALL_COLUMNS if name == "y" else name for name in inputs or ("time",)), "y"]
    by_column, unknown = column_rules(columns, ["y"], dict(settings.missing), dict(settings.valid))
    if unknown:
        log.warning("missing or valid names %r, but a stream has only %r", unknown, columns)
    rules = new_block(layout(Rule), len(columns))
    for rule, column in zip(rules.array, columns, strict=True):
        markers = by_column[column].numbers()
        rule["low"], rule["high"] = by_column[column].low, by_column[column].high
        rule["missing_count"], rule["missing"][: len(markers)] = len(markers), markers
    return rules

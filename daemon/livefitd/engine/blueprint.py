"""What streams with the same inputs and settings share."""

import logging
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from livefit.values.names import Inputs
from livefitd.engine.layout import Stream
from livefitd.engine.settings import ALL_COLUMNS, Settings
from livefitd.native.memory import Allocation, allocate, dtype_of
from livefitd.stats.choices import checked_shape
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
    missing, valid = dict(settings.missing), dict(settings.valid)
    # "y" always means the output, even beside an input of that name.
    columns = [*(None if name == "y" else name for name in inputs or ("time",)), "y"]
    if unknown := (missing | valid).keys() - {ALL_COLUMNS, *columns}:
        log.warning("missing or valid names %r, but a stream has only %r", sorted(unknown), columns)
    rules = allocate(dtype_of(Rule), len(columns))
    for rule, column in zip(rules.array, columns, strict=True):
        markers = missing.get(column or ALL_COLUMNS, missing.get(ALL_COLUMNS, ()))
        with np.errstate(over="ignore"):  # a sensor's float32 holds -999.9 only roughly
            markers = tuple({*markers, *np.array(markers, np.float32).tolist()})
        rule["low"], rule["high"] = valid.get(column or ALL_COLUMNS, (-math.inf, math.inf))
        rule["missing_count"], rule["missing"][: len(markers)] = len(markers), markers
    return rules

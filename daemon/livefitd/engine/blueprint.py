"""What streams with the same inputs and settings share."""

import logging
from dataclasses import dataclass
from functools import lru_cache

from livefit.values.names import Inputs
from livefitd.engine.layout import Stream
from livefitd.engine.settings import Settings
from livefitd.native.memory import Allocation, allocate, dtype_of
from livefitd.stats.rules import ALL_COLUMNS, TIME, ColumnRule, column_rules
from livefitd.stats.screen import Rule
from livefitd.stats.variables import Variables, make_variables

log = logging.getLogger("livefitd")

STREAM = dtype_of(Stream)
_COPIED = ["keep", "resolution", "retain", "expire"]
ADJUSTABLE = [*_COPIED, "baseline_start", "baseline_end", "rules", "kind"]
"""The fields of a `Stream` that follow from its settings, and on which its sums do not depend."""


@dataclass(frozen=True, slots=True, eq=False)
class Blueprint:
    inputs: Inputs
    settings: Settings
    variables: Variables
    shape: int
    header: Allocation
    """A `Stream` that holds only its settings."""
    column_rules: tuple[ColumnRule, ...]
    """For each input, and then for y."""
    rules: Allocation | None
    """Streams point into this, and keep it alive by holding their blueprint."""


def family_of(inputs: Inputs) -> int:
    return hash(inputs)


@lru_cache(maxsize=4096)
def make_blueprint(inputs: Inputs, settings: Settings) -> Blueprint:
    variables = make_variables(inputs, settings.formula)
    shape, header = variables.shape(settings.degree), allocate(STREAM)
    *input_rules, y_rule, time_rule = _column_rules(inputs, settings)
    rules = None
    if settings.missing or settings.valid:
        by_variable = {**dict(enumerate(input_rules)), variables.reading: y_rule}
        every = (by_variable.get(at, ColumnRule()) for at in range(len(variables.codes) + 1))
        rules = _packed([*every, time_rule])
    fields = header.array[0]
    fields["shape"], fields["trend"], fields["timed"] = shape, not inputs, variables.timed
    fields["given"], fields["reading"] = len(inputs), variables.reading
    fields["family"], fields["rules"] = family_of(inputs), rules.address if rules else 0
    fields["kind"] = hash(
        repr((inputs, settings._replace(keep=0, resolution=0, retain=0, expire=0, baseline=(0, 0))))
    )
    fields["baseline_start"], fields["baseline_end"] = settings.baseline
    fields["derivation"] = hash(repr(variables.content)) | 1 if variables.derives else 0
    for name in (*_COPIED, "half_life"):
        fields[name] = getattr(settings, name)
    return Blueprint(inputs, settings, variables, shape, header, (*input_rules, y_rule), rules)


def _column_rules(inputs: Inputs, settings: Settings) -> list[ColumnRule]:
    """For each input, for y and for the time. Their markers are numbers, in all their forms."""
    # "y" always means the output, so only a rule for all columns reaches an input of that name.
    columns = [*(ALL_COLUMNS if name == "y" else name for name in inputs), "y"]
    missing, valid, timing = dict(settings.missing), dict(settings.valid), ColumnRule()
    if TIME not in inputs:
        timing = ColumnRule(missing.pop(TIME, ()), *valid.pop(TIME, ()))
    by_column, unknown = column_rules(columns, ["y"], missing, valid)
    if unknown:
        log.warning("missing or valid names %r, but a stream has only %r", unknown, columns)
    rules = map(by_column.__getitem__, columns)
    return [*(rule._replace(markers=tuple(rule.numbers())) for rule in rules), timing]


def _packed(given: list[ColumnRule]) -> Allocation:
    rules = allocate(dtype_of(Rule), len(given))
    for rule, (markers, low, high) in zip(rules.array, given, strict=True):
        rule["low"], rule["high"] = low, high
        rule["missing_count"], rule["missing"][: len(markers)] = len(markers), markers
    return rules

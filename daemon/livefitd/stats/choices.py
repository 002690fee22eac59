"""The options of a fit: checked once, then bound to each shape of stream that they meet."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

from livefit.errors import BadRequest, Refused, over_limit, shown
from livefit.values import limits
from livefit.values.floats import to_float
from livefit.values.names import Inputs
from livefitd.decoding import field
from livefitd.native.memory import Allocation, allocate, dtype_of
from livefitd.stats.estimate import detail_rows
from livefitd.stats.solve import Model
from livefitd.stats.sums import shape_of

ERRORS = (None, "classic", "blocks")
"""In the order of AUTOMATIC, CLASSIC and BLOCKS."""

_MODEL = dtype_of(Model)


class Choices(NamedTuple):
    inputs: Inputs | None = None
    intercept: bool = True
    degree: int | None = None
    ridge: float = 0.0
    level: float = 0.95
    errors: str | None = None
    robust: bool = False

    @classmethod
    def parse(cls, options: dict[str, Any]) -> Self:
        inputs = options.get("inputs")
        inputs = [inputs] if isinstance(inputs, str) else inputs
        if inputs is not None and not (
            inputs
            and isinstance(inputs, list | tuple)
            and all(isinstance(name, str) for name in inputs)
        ):
            raise BadRequest("inputs must be a list of one or more names")
        if inputs and len(set(inputs)) < len(inputs):
            raise BadRequest("inputs names an input twice")
        degree = None if options.get("degree") is None else field(options, "degree", int)
        if degree is not None and degree < 1:
            raise BadRequest("degree must be at least 1")
        ridge = to_float(options.get("ridge", 0.0), "ridge")
        level = to_float(options.get("level", 0.95), "level")
        if not 0 <= ridge <= 1e250:
            raise BadRequest("ridge must be a finite number that is not negative")
        if not 0 < level < 1:
            raise BadRequest("level must lie between 0 and 1, such as 0.95")
        if (errors := options.get("errors")) not in ERRORS:
            raise BadRequest(f'errors must be "classic" or "blocks", not {shown(errors)}')
        intercept = field(options, "intercept", bool, True)
        robust = field(options, "robust", bool, False)
        return cls(
            tuple(inputs) if inputs else None, intercept, degree, ridge, level, errors, robust
        )


@dataclass(frozen=True, slots=True)
class Plan:
    """Choices as they apply to streams of one shape."""

    choices: Choices
    inputs: Inputs
    degree: int
    trend: bool
    terms: tuple[str, ...]
    """The parameters' names. The intercept is first, even if it is not fitted."""
    detail_rows: int
    model: Allocation


def checked_shape(inputs: Inputs, degree: int) -> int:
    """The shape of sums for these inputs, none for a trend."""
    count = max(len(inputs), 1)
    if count * degree > limits.TERMS:
        raise over_limit(f"the number of terms, {count} inputs × degree {degree},", limits.TERMS)
    return shape_of(count, degree)


@lru_cache(maxsize=1024)
def make_plan(choices: Choices, inputs: Inputs, degree: int) -> Plan:
    """For a stream with these inputs, none for a trend, whose sums have this degree."""
    present = inputs or ("time",)
    chosen = choices.inputs or present
    for name in chosen:
        if name not in present:
            raise Refused(f"there is no input {shown(name)}; there are {list(present)}", "inputs")
    used = choices.degree or degree
    if used > degree:
        raise Refused(
            f"the sums hold powers up to {degree}; set degree={used} before adding samples",
            "degree",
        )
    model = allocate(_MODEL)
    fields = model.array[0]
    fields["input_count"], fields["degree"], fields["trend"] = len(chosen), used, not inputs
    fields["inputs"][: len(chosen)] = [present.index(name) for name in chosen]
    fields["intercept"] = choices.intercept
    fields["ridge"] = choices.ridge
    fields["robust"] = choices.robust
    fields["errors"] = ERRORS.index(choices.errors)
    powers = [
        name if power == 1 else f"{name}^{power}" for name in chosen for power in range(1, used + 1)
    ]
    return Plan(
        choices,
        chosen,
        used,
        not inputs,
        ("intercept", *powers),
        detail_rows(1 + len(powers)),
        model,
    )

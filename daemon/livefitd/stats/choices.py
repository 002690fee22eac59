"""The options of a fit: checked once, then bound to each shape of stream that they meet."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from livefit.errors import BadRequest, Refused, over_limit, shown
from livefit.values import limits
from livefit.values.names import Inputs
from livefitd.native.memory import Allocation, allocate, dtype_of
from livefitd.stats.estimate import detail_rows
from livefitd.stats.solve import Model
from livefitd.stats.sums import shape_of

ERRORS = (None, "classic", "blocks")
"""The names of the solver's AUTOMATIC, CLASSIC and BLOCKS."""

_MODEL = dtype_of(Model)
Level = Annotated[float, Meta(gt=0, lt=1, description="between 0 and 1, such as 0.95")]
_Names = Annotated[tuple[str, ...], Meta(min_length=1)]
_Errors = Literal["classic", "blocks"]


class Choices(Struct, frozen=True, forbid_unknown_fields=True):
    """A field that `Model` has too, under the same name, reaches the solver by itself."""

    inputs: Annotated[str | _Names, Meta(description="a list of one or more names")] | None = None
    intercept: bool = True
    degree: Annotated[int, Meta(ge=1, description="a whole number of at least 1")] | None = None
    ridge: Annotated[float, Meta(ge=0, le=1e250, description="finite and not negative")] = 0.0
    level: Level = 0.95
    errors: Annotated[_Errors, Meta(description='"classic" or "blocks"')] | None = None
    robust: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    """Choices as they apply to streams of one shape."""

    choices: Choices
    inputs: Inputs
    degree: int
    trend: bool
    uses_blocks: bool
    """Whether its errors may come from blocks, which the totals alone do not give."""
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
    """Bind choices to a stream with these inputs, none for a trend, and sums of this degree."""
    present = inputs or ("time",)
    chosen = (choices.inputs,) if isinstance(choices.inputs, str) else choices.inputs or present
    if len(set(chosen)) < len(chosen):
        raise BadRequest("inputs names an input twice")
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
    fields = structs.asdict(choices) | {
        "input_count": len(chosen),
        "inputs": [*map(present.index, chosen), *[0] * (limits.TERMS - len(chosen))],
        "degree": used,
        "trend": not inputs,
        "errors": ERRORS.index(choices.errors),
    }
    model.array[0] = tuple(fields[name] for name in _MODEL.names or ())
    powers = [
        name if power == 1 else f"{name}^{power}" for name in chosen for power in range(1, used + 1)
    ]
    terms, uses_blocks = ("intercept", *powers), not inputs or choices.errors == "blocks"
    return Plan(
        choices, chosen, used, not inputs, uses_blocks, terms, detail_rows(len(terms)), model
    )

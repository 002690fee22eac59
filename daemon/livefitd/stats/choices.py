"""The options of a fit: checked once, then bound to each shape of stream that they meet."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from livefit.errors import BadRequest, Refused, shown
from livefit.terms.evaluation import Target
from livefit.terms.grammar import TIME, Term, input_code, inputs_in, uses_time
from livefit.values import limits
from livefitd.native.memory import Allocation, allocate, dtype_of
from livefitd.stats.estimate import detail_rows
from livefitd.stats.rules import ColumnRule
from livefitd.stats.solve import METHODS, Model
from livefitd.stats.variables import Variables, make_variables

ERRORS = (None, "classic", "blocks")
"""The names of the solver's AUTOMATIC, CLASSIC and BLOCKS."""

_METHOD_OF = {
    "ridge": "least squares",
    "robust": "huber",
    "quantile": "quantile",
    "deming": "deming",
    "lasso": "lasso",
}
_MODEL = dtype_of(Model)
Level = Annotated[float, Meta(gt=0, lt=1, description="between 0 and 1, such as 0.95")]
_Names = Annotated[tuple[str, ...], Meta(min_length=1)]
_Errors = Literal["classic", "blocks"]


class Choices(Struct, frozen=True, forbid_unknown_fields=True):
    """A field that `Model` has too, under the same name, reaches the solver by itself."""

    inputs: Annotated[str | _Names, Meta(description="a list of one or more names")] | None = None
    terms: Annotated[str | _Names, Meta(description="a list of one or more terms")] | None = None
    target: Annotated[Target, Meta(description='"y", "log(y)", "sqrt(y)" or "1/y"')] | None = None
    tz: str | None = None
    intercept: bool = True
    degree: Annotated[int, Meta(ge=1, description="a whole number of at least 1")] | None = None
    ridge: Annotated[float, Meta(ge=0, le=1e250, description="finite and not negative")] = 0.0
    lasso: Annotated[float, Meta(ge=0, le=1e250, description="finite and not negative")] = 0.0
    deming: Annotated[float, Meta(gt=0, le=1e250, description="finite and above 0")] | None = None
    quantile: Annotated[float, Meta(gt=0, lt=1, description="between 0 and 1")] | None = None
    level: Level = 0.95
    errors: Annotated[_Errors, Meta(description='"classic" or "blocks"')] | None = None
    robust: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    """Choices as they apply to streams of one kind."""

    choices: Choices
    chosen: tuple[Term, ...]
    degree: int
    target: str
    trend: bool
    """Whether it fits y against the time alone."""
    timed: bool
    """Whether the sums hold the time. Even a fit of all samples then looks at the buckets."""
    terms: tuple[str, ...]
    """The parameters' names. The intercept is first, even if it is not fitted."""
    detail_rows: int
    model: Allocation
    fields: dict[str, Any]
    """The fields of a `Fit` that do not depend on the samples."""
    model_fields: dict[str, Any]
    """Likewise of its `model`."""


def wanted_by(choices: Choices, held: Variables, degree: int) -> tuple[Variables, int]:
    """The variables and the degree that the choices ask of a stream that has these."""
    terms = _listed(choices.terms)
    given = {"terms": terms, "target": choices.target, "tz": choices.tz}
    formula = held.formula._replace(**{k: v for k, v in given.items() if v is not None})  # type: ignore[arg-type]
    wanted = choices.degree or (1 if terms else degree)
    if wanted > limits.DEGREE:
        raise Refused(f"degree={wanted} is over the limit of {limits.DEGREE}", "degree")
    return make_variables(held.inputs, formula), wanted


@lru_cache(maxsize=1024)
def make_plan(
    choices: Choices, held: Variables, degree: int, rules: tuple[ColumnRule, ...] = ()
) -> Plan:
    """Bind choices to sums of these variables and this degree. `rules` end with y's."""
    method = _method(choices)
    wanted, used = wanted_by(choices, held, degree)
    if used > degree:
        advice = f"set degree={used} before adding samples"
        raise Refused(f"the sums hold powers up to {degree}; {advice}", "degree")
    if not held.include(wanted):
        advice = "set those terms and that target before adding samples"
        raise Refused(f"the sums are of {held.formula}; {advice}", "terms")
    chosen, target = _chosen(wanted, _listed(choices.inputs)), wanted.formula.target
    codes = [term.code for term in chosen]
    if choices.deming and len(chosen) * used > 1:
        had = f"degree={used}" if len(chosen) == 1 else [term.name for term in chosen]
        way = "degree=1" if len(chosen) == 1 else "one of them with inputs"
        raise Refused(
            f"deming fits a straight line of one input, not {had}; ask for {way}", "inputs"
        )
    is_series = not held.inputs or any("time" in code for code in codes)
    model = allocate(_MODEL)
    fields = structs.asdict(choices) | {
        "input_count": len(chosen),
        "inputs": [*map(held.codes.index, codes), *[0] * (limits.TERMS - len(chosen))],
        "degree": used,
        "timed": codes.index(TIME) if TIME in codes else -1,
        "trend": is_series,
        "errors": ERRORS.index(choices.errors),
        "method": METHODS.index(method),
        "deming": choices.deming or 0.0,
        "quantile": choices.quantile or 0.0,
        "bandwidth": _bandwidth(choices.quantile or 0.5),
    }
    model.array[0] = tuple(fields[name] for name in _MODEL.names or ())
    powers = [_power_name(term, power) for term in chosen for power in range(1, used + 1)]
    if len(set(names := ("intercept", *powers))) < len(names):
        raise BadRequest(f"two of the coefficients {list(names)} have the same name")
    trend = codes == [TIME] and target == "y"
    described, in_model = _describe(wanted, chosen, rules)
    described |= {"degree": used, "trend": trend}
    described |= {"method": method} if method != METHODS[0] else {}
    described |= {"quantile": choices.quantile} if choices.quantile else {}
    rows = detail_rows(len(names))
    return Plan(
        choices, chosen, used, target, trend, held.timed, names, rows, model, described, in_model
    )


def _method(choices: Choices) -> str:
    given = [name for name in _METHOD_OF if getattr(choices, name)]
    # Huber's weights go with a ridge, as with any least squares.
    if len(given) > 1 and given != ["ridge", "robust"]:
        raise BadRequest(f"{' and '.join(given)} are different ways to fit; give one of them")
    return _METHOD_OF[given[-1]] if given else METHODS[0]


def _bandwidth(quantile: float) -> float:
    normal = NormalDist()
    z = normal.inv_cdf(quantile)
    return math.cbrt(1.96**2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1))


def _listed(names: str | tuple[str, ...] | None) -> tuple[str, ...] | None:
    return (names,) if isinstance(names, str) else names


def _chosen(variables: Variables, names: tuple[str, ...] | None) -> tuple[Term, ...]:
    if names is None:
        return variables.terms
    present = {name: Term(name, input_code(name)) for name in variables.inputs}
    present |= {term.name: term for term in variables.terms}
    if len(set(names)) < len(names):
        raise BadRequest("inputs names an input twice")
    for name in names:
        if name not in present:
            raise Refused(f"there is no input {shown(name)}; there are {list(present)}", "inputs")
    return tuple(map(present.__getitem__, names))


def _power_name(term: Term, power: int) -> str:
    if power == 1:
        return term.name
    is_compound = len(term.code) > 1 and not str(term.code[-1]).isalnum()
    return f"({term.name})^{power}" if is_compound else f"{term.name}^{power}"


def _describe(
    variables: Variables, chosen: tuple[Term, ...], rules: tuple[ColumnRule, ...]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a `Fit`, and its `model`, need to predict from inputs as they come."""
    names, codes = map(list, zip(*chosen, strict=True))
    inputs = list(dict.fromkeys(name for code in codes for name in inputs_in(code)))
    needed = list(dict.fromkeys([*inputs, *["time"] * any(map(uses_time, codes))]))
    fields: dict[str, Any] = {"inputs": needed}
    model: dict[str, Any] = {}
    if variables.formula.target != "y":
        fields["target"] = variables.formula.target
    is_plain = codes == list(map(input_code, names)) or (codes == [TIME] and "target" not in fields)
    if not is_plain:
        fields["terms"] = names
        model |= {"codes": list(map(list, codes)), "tz": variables.formula.tz}
    by_input = zip(variables.inputs, rules, strict=False)
    limited = {
        k: _rule_fields(rule) for k, rule in by_input if k in inputs and rule != ColumnRule()
    }
    if rules and rules[-1] != ColumnRule():
        model["y_rule"] = _rule_fields(rules[-1])
    return fields, model | ({"rules": limited} if limited else {})


def _rule_fields(rule: ColumnRule) -> dict[str, Any]:
    markers, *ends = rule
    return {"missing": list(markers), "valid": [at if math.isfinite(at) else None for at in ends]}

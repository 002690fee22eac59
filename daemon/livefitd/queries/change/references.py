"""The fits that spans are scored against: one that a request brings, or each stream's baseline."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from livefit.errors import BadRequest
from livefit.terms.evaluation import Target
from livefit.terms.grammar import TIME, input_code, inputs_in
from livefit.values import limits
from livefit.values.floats import Floats
from livefitd.engine.face import Fitted
from livefitd.stats.choices import Choices, Plan
from livefitd.stats.estimate import CENTRED, FACTOR, ORIGIN
from livefitd.stats.solve import BLOCKS

_Number = Annotated[float, Meta(ge=-1e300, le=1e300)]
_Names = Annotated[tuple[str, ...], Meta(min_length=1, description="one or more names")]
_Size = Annotated[float, Meta(ge=0, le=1e300, description="finite and not negative")]
_Spread = Annotated[float, Meta(ge=0, le=1e150, description="from 0 to 1e150")]  # it is squared


class GivenModel(Struct):
    origin: list[_Number]
    coef: list[_Number]
    factor: list[_Number] | None = None
    codes: list[tuple[str | int | float, ...]] | None = None
    tz: str | None = None


class GivenFit(Struct):
    """The fields of a `Fit` that a score needs."""

    inputs: _Names
    degree: Annotated[int, Meta(ge=1, le=limits.DEGREE, description="a degree")]
    trend: bool
    n_effective: _Size
    model: GivenModel | None = None
    stream: str | None = None
    terms: _Names | None = None
    target: Target = "y"
    errors: str | None = None
    sigma: _Spread | None = None
    mse: _Size | None = None
    autocorrelation: Annotated[float, Meta(ge=-2, le=2)] | None = None

    def choices(self, level: float) -> Choices:
        """Those under which a stream has the fit's terms, in its order."""
        if self.model is None:
            raise BadRequest("that fit has no coefficients, so it predicts nothing")
        shared: dict[str, Any] = {"target": self.target, "degree": self.degree, "level": level}
        if self.terms is None:
            return Choices(terms="time", **shared) if self.trend else Choices(self.inputs, **shared)
        codes = self.model.codes or []
        if len(codes) != len(self.terms) or not all(codes):
            raise BadRequest("that fit's terms and its model do not agree")
        names, texts = [], dict[str, None]()
        for name, code in zip(self.terms, codes, strict=True):
            names.append(f"`{inputs_in(code)[0]}`" if len(code) == len(inputs_in(code)) else name)
            # A cycle's waves are named like cycle('1d').sin1.
            texts[name.rpartition(".")[0] if code[-1] in ("sine", "cosine") else names[-1]] = None
        return Choices(tuple(names), tuple(texts), tz=self.model.tz, **shared)


class References(NamedTuple):
    """A fit for each of some streams. One that has none is NaN."""

    origins: Floats
    coef: Floats
    factor: Floats
    """As in a `Fit`'s model, padded with rows of 0."""
    dof: Floats
    """Of its errors; NaN if it has none."""
    variance: Floats
    correlation: Floats
    n: Floats
    has_blocks: Floats
    is_unordered: Floats
    """Whether it comes from sums alone, and so cannot know if its noise is correlated."""

    @classmethod
    def of_baselines(cls, fitted: Fitted) -> "References":
        _, results, details = fitted
        details[np.isnan(results["sse"])] = np.nan
        written = np.arange(details.shape[1] - FACTOR) < results["factor_rows"][:, None]
        return cls(
            details[:, ORIGIN],
            details[:, CENTRED],
            np.where(written[..., None], details[:, FACTOR:], 0.0),
            results["error_dof"],
            np.fmax(results["sigma"] ** 2, results["mse"]),
            results["autocorrelation"],
            results["n_effective"],
            results["errors"] == BLOCKS,
            np.zeros(len(results), bool),
        )

    @classmethod
    def of_given(cls, fit: GivenFit, plan: Plan, count: int) -> "References":
        model, size = fit.model, len(plan.terms)
        assert model is not None
        plain = [TIME] if fit.trend else map(input_code, fit.inputs)
        is_same = [term.code for term in plan.chosen] == list(model.codes or plain)
        sizes = len(model.coef), len(model.origin), len(model.factor or ()) % size
        if not is_same or sizes != (size, len(plan.chosen), 0):
            raise BadRequest("that fit's terms and its model do not agree")
        factor = np.reshape(model.factor or [0.0] * size, (-1, size))
        if len(factor) > plan.detail_rows:
            raise BadRequest("that fit's model has more errors than coefficients")
        has_blocks = fit.errors == "blocks"
        dof = len(factor) - 1 if has_blocks else fit.n_effective - len(factor)
        each = (
            np.pad(model.origin, (0, size - len(model.origin))),
            model.coef,
            factor,
            dof if model.factor else math.nan,
            max((fit.sigma or 0) ** 2, fit.mse or 0),
            math.nan if fit.autocorrelation is None else fit.autocorrelation,
            fit.n_effective,
            has_blocks,
            fit.stream is None,
        )
        return cls(*(np.broadcast_to(value, (count, *np.shape(value))) for value in each))

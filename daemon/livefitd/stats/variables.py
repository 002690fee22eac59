"""What a stream sums: its inputs, then whatever else its terms and target need.

The inputs are always among the variables, so rows stay as they came and history keeps their means.
The order is the inputs, y if the target differs from it, the derived terms, and the time if it is
needed. The target takes y's place in the sums.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from livefit.errors import over_limit
from livefit.terms.evaluation import SCALES, checked_target, evaluate
from livefit.terms.grammar import TIME, Code, Formula, Term, input_code, read_terms
from livefit.terms.zones import zone_named
from livefit.values import limits
from livefit.values.floats import Floats, Ints
from livefit.values.names import Inputs
from livefitd.stats.sums import shape_of

_READING: Code = ("y",)


@dataclass(frozen=True)
class Variables:
    inputs: Inputs
    formula: Formula
    terms: tuple[Term, ...]
    """What a fit uses unless it is told otherwise."""
    codes: tuple[Code, ...]
    """Of every variable, in order."""

    def __hash__(self) -> int:
        return hash((self.inputs, self.formula))

    @property
    def timed(self) -> bool:
        """Whether the last variable is the time, which has no column but the rows' own."""
        return self.codes[-1] == TIME

    @property
    def reading(self) -> int:
        """Which variable is y as it came. The target counts as the one after the last."""
        return len(self.codes) if self.formula.target == "y" else len(self.inputs)

    @property
    def derives(self) -> bool:
        return len(self.codes) - self.timed > len(self.inputs)

    @cached_property
    def content(self) -> tuple[object, ...]:
        """Equal for variables whose sums mean the same."""
        is_local = any("weekend" in code for code in self.codes)
        return self.codes, self.formula.target, is_local and self.formula.tz

    def shape(self, degree: int) -> int:
        if len(self.codes) * degree > limits.TERMS:
            kind = "inputs and terms" if self.formula != Formula() else "inputs"
            what = f"the number of terms, {len(self.codes)} {kind} × degree {degree},"
            raise over_limit(what, limits.TERMS)
        return shape_of(len(self.codes), degree)

    def include(self, other: "Variables") -> bool:
        """Whether these sums can answer a fit of the other's terms."""
        codes = [term.code for term in other.terms]
        is_local = any("weekend" in code for code in codes)
        same_days = not is_local or other.formula.tz == self.formula.tz
        return (
            same_days and other.formula.target == self.formula.target and {*codes} <= {*self.codes}
        )

    def derive(self, time: Ints, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Every variable's column, end to end, and the target, from the inputs' columns and y."""
        if not self.derives:
            return x, y
        given, target = len(self.inputs), self.formula.target
        columns = np.empty((len(self.codes) - self.timed, len(y)))
        columns[:given] = x.reshape(given, len(y))
        if target != "y":
            columns[given], given = y, given + 1
        inputs = dict(zip(self.inputs, columns, strict=False))
        derived = evaluate(self.codes[given : len(columns)], inputs, time, self.formula.tz)
        for at, column in enumerate(derived, given):
            columns[at] = column
        with np.errstate(all="ignore"):
            return columns.reshape(-1), SCALES[target].there(y)


@lru_cache(maxsize=4096)
def make_variables(inputs: Inputs, formula: Formula) -> Variables:
    plain = [Term(name, input_code(name)) for name in inputs] or [Term("time", TIME)]
    terms = read_terms(formula.terms, inputs) if formula.terms else tuple(plain)
    zone_named(formula.tz)
    checked_target(formula.target)
    given, wanted = list(map(input_code, inputs)), {term.code for term in terms}
    # Sorted, so that the same terms in another order have the same sums.
    derived = sorted(wanted - {*given, TIME}, key=repr)
    # With the time at hand, a fit can leave out the samples of an unset clock.
    timed = not inputs or any("time" in code for code in wanted)
    codes = (*given, *[_READING] * (formula.target != "y"), *derived, *[TIME] * timed)
    return Variables(inputs, formula, terms, codes)

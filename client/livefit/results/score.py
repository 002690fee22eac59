"""How a fit did on a span. It holds plain values only."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from livefit.results.display import (
    cell,
    counted,
    date_text,
    height_text,
    log_change_text,
    percent_text,
    printable,
    quantity_text,
    table_html,
    with_unit,
)
from livefit.results.frozen import Frozen
from livefit.results.units import fitted_unit


@dataclass(frozen=True, repr=False)
class Score(Frozen):
    """A residual is actual − predicted, in the fit's `target`. What is undetermined is None."""

    stream: str
    status: Literal["ok", "empty", "no_baseline"]
    n: int
    omitted: int
    baseline_n: int
    """The samples behind the fit."""
    start: float | None
    end: float | None
    bias: float | None
    """The mean residual."""
    bias_interval: list[float] | None
    """If this holds 0, noise and the fit's own error can explain the bias."""
    rmse: float | None
    r2: float | None
    total: float | None
    """The sum of the residuals, each times its weight."""
    total_interval: list[float] | None
    expected: float | None
    """The same sum of the predictions."""
    target: str
    level: float
    unit: str | None = None
    """Of y, if the stream has that setting."""

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        for name in ("bias", "total"):
            ends = [row.pop(f"{name}_low"), row.pop(f"{name}_high")]
            row[f"{name}_interval"] = None if None in ends else ends
        return cls.from_dict(row)

    @property
    def changed(self) -> bool | None:
        """Whether the bias is beyond what noise and the fit's own error explain."""
        ends = self.bias_interval
        return None if ends is None else not ends[0] <= 0 <= ends[1]

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _repr_html_(self) -> str:
        return table_html([[line] for line in self._lines()], "score")

    def _lines(self) -> list[str]:
        if self.status == "no_baseline":
            return [
                f"{self.stream}: the baseline's {counted(self.baseline_n, 'sample')} give no fit"
            ]
        if self.bias is None or self.total is None:
            return [f"{self.stream}: no samples in that span"]
        verdict = {
            True: f"{self.target} is {'above' if self.bias > 0 else 'below'} the fit",
            False: f"no clear difference between {self.target} and the fit",
            None: "the fit has no errors, so there is no range",
        }[self.changed]
        total = self._ranged(self.total, self.total_interval)
        if self.target == "y" and self.expected and self.expected > 2 * abs(self.total):
            expected = quantity_text(self.expected, self.unit)
            total += f", {self.total / self.expected:+.1%} of the expected {expected}"
        rmse = with_unit(cell(self.rmse), fitted_unit(vars(self)))
        counts = f"n {self.n:,}" + (f", omitted {self.omitted:,}" if self.omitted else "")
        return [
            f"{self.stream}: {verdict}",
            f"bias {self._ranged(self.bias, self.bias_interval)}{self._as_percentage()}",
            f"total {total}",
            f"{counts}, rmse {rmse}, R² {cell(self.r2)}",
            f"from {date_text(self.start)} to {date_text(self.end)}",
        ]

    def _as_percentage(self) -> str:
        if self.target != "log(y)" or self.bias is None:
            return ""
        text = f", so y is off by {log_change_text(self.bias)}"
        ends = " to ".join(map(log_change_text, self.bias_interval or ()))
        return f"{text} ({ends})" if ends else text

    def _ranged(self, value: float, ends: list[float] | None) -> str:
        text = quantity_text(value, fitted_unit(vars(self)))
        if ends is None:
            return text
        low, high = (height_text(end, 4) for end in ends)
        return f"{text} ({percent_text(self.level)} range {low} to {high})"

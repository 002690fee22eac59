"""Whole fits of many streams as stencils: the fields of one, and columns of all their numbers.

Fits share a stencil only if the same numbers are finite in each, so `fit_fields` alone decides
which fields a fit has and which are None.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.values.floats import Floats, Ints
from livefitd.engine.face import Fitted
from livefitd.engine.spans import Selection
from livefitd.queries.columns import FIGURES, critical_of
from livefitd.queries.fit import fit_fields
from livefitd.stats.choices import Plan
from livefitd.stats.estimate import CENTRED, COEF, FACTOR, ORIGIN, STDERR, T_RATIO, Result
from livefitd.stats.inference import t_test
from livefitd.stats.sums import NO_TIME
from livefitd.streams.grouping import grouped


class Described(NamedTuple):
    """The fits of some streams of one kind."""

    names: list[str]
    units: list[str | None]
    plan: Plan
    fitted: Fitted
    now: int

    def fields(self, at: int) -> dict[str, Any]:
        selections, results, details = self.fitted
        found, result = Selection(*selections.item(at)), Result(*results.item(at))
        numbers = details[at].ravel().tolist()
        fields = fit_fields(self.names[at], self.plan, found, result, numbers, self.now)
        if unit := self.units[at]:
            fields["unit"] = unit
        return fields

    def stencils(self) -> Iterator[dict[str, Any]]:
        with np.errstate(all="ignore"):
            columns, reaches = self._numbers()
        finite = np.column_stack([np.isfinite(each) for each in (reaches, *_leaves(columns))])
        codes = [self.fitted.results[name] for name in ("status", "errors", "factor_rows")]
        forms = np.column_stack([*codes, np.packbits(finite, axis=1)]).astype(np.uint8, order="C")
        keys = zip(forms.view(f"V{forms.shape[1]}").ravel().tolist(), self.units, strict=True)
        for alike in grouped(range(len(self.names)), keys).values():
            first = self.fields(alike[0])
            varying = _picked(columns, first, np.array(alike))
            varying["stream"] = [self.names[at] for at in alike]
            yield {"count": len(alike), "first": first, "columns": varying}

    def _numbers(self) -> tuple[dict[str, Any], Floats]:
        """Columns in the form of a fit's fields, and how far each term's interval reaches."""
        (selections, results, details), plan = self.fitted, self.plan
        coef, stderr, ratio = (details[:, row] for row in (COEF, STDERR, T_RATIO))
        dof, level = results["error_dof"], plan.choices.level
        critical = critical_of(dof, level)
        low, high, pvalue = t_test(coef, stderr, ratio, dof[:, None], critical[:, None])
        by_term = {"coef": coef, "stderr": stderr, "pvalue": pvalue}
        by_term["interval"] = np.stack([low, high], axis=2)
        newest = selections["newest"]
        ages = np.array([self.now - time for time in newest.tolist()], float) / 1e9
        return {
            **{name: results[name] for name in ("n", "n_effective", *FIGURES)},
            **{name: selections[name] for name in ("skipped", "unset", "discounted")},
            **{
                name: dict(zip(plan.terms, each.swapaxes(0, 1), strict=True))
                for name, each in by_term.items()
            },
            "omitted": selections["omitted"] + selections["unset"],
            "start": _seconds(results["first"]),
            "end": _seconds(results["last"]),
            "unset_start": _seconds(np.where(selections["unset"], selections["oldest"], NO_TIME)),
            "age": np.where(newest == NO_TIME, np.nan, ages),
            "intercept": coef[:, 0],
            "slope": coef[:, 1],
            "model": {
                "origin": details[:, ORIGIN],
                "coef": details[:, CENTRED],
                "factor": details[:, FACTOR:].reshape(len(details), -1),
                "critical": critical,
                "scatter": results["sigma"] * critical_of(results["dof"], level),
            },
        }, critical[:, None] * stderr


def _seconds(times: Ints) -> Floats:
    """Divided as whole numbers, which rounds once, as for a single fit."""
    seconds, known = np.full(len(times), np.nan), times != NO_TIME
    seconds[known] = [time / 10**9 for time in times[known].tolist()]
    return seconds


def _leaves(columns: dict[str, Any]) -> Iterator[NDArray[Any]]:
    for column in columns.values():
        yield from _leaves(column) if isinstance(column, dict) else [column]


def _picked(columns: dict[str, Any], first: dict[str, Any], rows: NDArray[Any]) -> dict[str, Any]:
    """These rows of the columns for which `first` has a value, with lists cut to its lengths."""
    picked: dict[str, Any] = {}
    for name, column in columns.items():
        if (value := first.get(name)) is None:
            continue
        if isinstance(value, dict):
            picked[name] = _picked(column, value, rows)
        else:
            numbers = column[rows, : len(value)] if isinstance(value, list) else column[rows]
            picked[name] = numbers.tobytes()
    return picked

"""Fits and tables as text for a terminal, and as HTML for a notebook."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

_ABSENT = "-"
_ADVICE = {
    "empty": "no samples",
    "too_few": "too few samples for a fit",
    "no_variation": "the input does not vary, so there is no slope",
    "refused": "this span cannot be answered; ask for this stream alone to see why",
    "collinear": "some terms repeat what others say, and are left out",
}


def printable(text: str) -> str:
    """Text with its control characters escaped, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cell(value: object, digits: int = 6) -> str:
    if value is None:
        return _ABSENT
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def date_text(seconds: float | None) -> str:
    if seconds is None:
        return _ABSENT
    try:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds + 1e-3)
    except OverflowError:
        return "after the year 9999" if seconds > 0 else "before the year 1"
    return f"{moment:%Y-%m-%d %H:%M:%S}Z"


def span_text(seconds: float | None) -> str:
    """A rough length of time."""
    if seconds is None:
        return _ABSENT
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s"


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[printable(text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


def table_html(rows: Sequence[Sequence[str]], caption: str) -> str:
    from html import escape

    lines = (
        "".join(f"<{tag}>{escape(text)}</{tag}>" for text in row)
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{escape(caption)}</caption>{body}</table>"


def fit_text(fit: dict[str, Any]) -> str:
    table = [table_text(_coefficients(fit))] if fit["model"] else []
    return "\n".join([printable(_heading(fit)), *table, *_notes(fit)])


def forecast_text(forecast: dict[str, Any]) -> str:
    return f"{printable(forecast['stream'])}: {cell(forecast['value'])}, {forecast['heading']}"


def fit_html(fit: dict[str, Any]) -> str:
    return table_html(_coefficients(fit), ". ".join([_heading(fit), *_notes(fit)]))


def _heading(fit: dict[str, Any]) -> str:
    name = fit["stream"] or "fit"
    if not fit["model"]:
        return f"{name}: {_ADVICE[fit['status']]}"
    if fit["trend"] and fit["slope"] is not None:
        height, slope = fit["model"]["coef"]
        ending = height + slope * (fit["end"] - fit["model"]["origin"][0])
        return f"{name}: a trend of {slope:.6g} per second that ends at y = {ending:.6g}"
    parts = [
        f"{'-' if value < 0 else '+'} {abs(value):.6g}"
        + ("" if term == "intercept" else f"·{term}")
        for term, value in sorted(fit["coef"].items(), key=lambda item: item[0] == "intercept")
        if value is not None
    ]
    sign, _, rest = " ".join(parts).partition(" ")
    return f"{name}: y = {sign.strip('+')}{rest}"


def _coefficients(fit: dict[str, Any]) -> list[list[str]]:
    level = f"{100 * fit['level']:g}%"
    rows = [["term", "estimate", "std. error", f"{level} low", f"{level} high", "p"]]
    for term, value in fit["coef"].items():
        low, high = fit["interval"][term] or (None, None)
        error, p = fit["stderr"][term], fit["pvalue"][term]
        rows.append([term, cell(value, 10), cell(error, 4), cell(low), cell(high), cell(p, 3)])
    return rows


def _notes(fit: dict[str, Any]) -> list[str]:
    counts = [f"n {fit['n']:,}"]
    if fit["n_effective"] != fit["n"]:
        counts.append(f"effective n {fit['n_effective']:,.1f}")
    counts += [f"{key} {fit[key]:,}" for key in ("omitted", "skipped", "discounted") if fit[key]]
    if fit["model"]:
        counts += [
            f"R² {cell(fit['r2'])}",
            f"sigma {cell(fit['sigma'])}",
            f"{fit['errors']} errors",
        ]
    notes = [", ".join(counts)]
    if fit["start"] is not None:
        notes.append(f"from {date_text(fit['start'])} to {date_text(fit['end'])}")
    elif fit["age"] is not None:
        notes.append(f"the newest sample is {span_text(fit['age'])} old")
    if pairing := fit["pairing"]:
        notes.append(f"{pairing['paired']:,} intervals paired, {pairing['unpaired']:,} unpaired")
    if fit["status"] == "collinear":
        notes.append(f"collinear: {_ADVICE['collinear']}")
    return notes

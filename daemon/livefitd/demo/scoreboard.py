"""The demo's screen: each fit beside the truth, and what the stored limits catch."""

from rich.console import Group
from rich.text import Text

from livefit import Fit, Forecast, Table
from livefit.results.display import cell, printable, span_text
from livefit.results.prospect import Prospect
from livefit.results.units import unit_per
from livefitd.demo.simulation import PROBE, SENSORS, TANK
from livefitd.views.terminal import terminal_table
from livefitd.views.wording import slope_reach, slope_unit

_STYLES = {"critical": "bold red", "warning": "bold yellow", "unknown": "bold"}


def scoreboard(
    elapsed: float, fits: list[Fit], tank: Forecast | None, checked: Table, width: int
) -> Group:
    by_name = {fit.stream: fit for fit in fits}
    rows, notes = [], []
    for sensor in SENSORS:
        if fit := by_name.get(sensor.stream):  # a visitor may just have dropped it
            unit = slope_unit(fit.trend, unit_per("1s")).of(fit.unit)
            miss = None if fit.slope is None else abs(fit.slope / sensor.slope - 1)
            figures = [_fixed(fit.slope, unit.suffix), _fixed(slope_reach(fit), "")]
            truth = [unit.text(sensor.slope), cell(None) if miss is None else f"{miss:7.2%}"]
            rows.append([sensor.stream, f"{fit.n:5,}", *figures, *truth])
    if tank:
        truly = span_text(float(TANK.level(elapsed)) / -TANK.slope)
        words = Prospect.of_forecast(tank, 0, "floor").words()
        notes.append(f"Tank empty: {words.answer} (truly in {truly}); {words.remark}")
    if (probe := by_name.get(PROBE.stream)) and probe.slope is not None:
        notes.append(
            f"Calibration: reference = {probe.slope:.3f}·raw {probe.intercept:+.2f} "
            f"(truly {PROBE.slope}·raw {PROBE.intercept:+})"
        )
    heading = [f"after {elapsed:.0f} s", "n", "fitted slope", "± (95%)", "true slope", "off by"]
    table = terminal_table(heading, rows, width)
    return Group(table, Text("\n".join(["", *notes, ""])), *_verdicts(checked))


def _verdicts(checked: Table) -> list[Text]:
    lines = [
        Text.assemble(
            (row["state"].upper(), _STYLES[row["state"]]),
            printable(f" {row['stream']}: {row['reason']}"),
        )
        for row in checked
        if row["state"] != "ok"
    ]
    fine = f" {len(checked) - len(lines)} of {len(checked)} streams are within their limits"
    return [*lines, Text.assemble(("OK", "bold green"), fine)]


def _fixed(value: float | None, suffix: str) -> str:
    """The same number of decimals each time, so that the columns hold still."""
    return cell(None) if value is None else f"{value:.4f}{suffix}"

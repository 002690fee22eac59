"""A stream's settings as flags, for `configure` and `feed`."""

from typing import Any

import click

from livefitd.cli.common import edge_pair, stacked, terms_option
from livefitd.stats.rules import ALL_COLUMNS, parse_missing, parse_valid

UNSET = "none"

setting_options = stacked(
    terms_option,
    click.option("--target", metavar="T", help="Fit y, 'log(y)', 'sqrt(y)' or 1/y [y]."),
    click.option("--degree", metavar="N", help="The highest power of each term [1]."),
    click.option("--errors", metavar="KIND", help="`classic` or `blocks` [as the noise requires]."),
    click.option("--keep", metavar="N", help="Newest samples held as rows, or `all` [10,000]."),
    click.option("--resolution", metavar="DURATION", help="The widest history bucket [1h]."),
    click.option(
        "--retain", metavar="DURATION", help="Before buckets are days; none is deleted [90d]."
    ),
    click.option("--unit", metavar="TEXT", help="Shown with values, such as kWh."),
    click.option("--half-life", metavar="DURATION", help="Forget old samples at this rate."),
    click.option("--expire", metavar="DURATION", help="Drop a stream that is silent for so long."),
    click.option("--missing", multiple=True, metavar="[COL=]V", help="Means no reading."),
    click.option("--valid", multiple=True, metavar="COL=LOW:HIGH", help="Skip samples outside."),
)
"""All but --tz, to which each command gives its own meaning."""

limit_options = stacked(
    click.option("--floor", metavar="Y", help="Falling to this level is critical."),
    click.option("--ceiling", metavar="Y", help="Rising to this level is critical."),
    click.option("--warn-within", metavar="DURATION", help="Warn if it gets there this soon."),
    click.option("--crit-within", metavar="DURATION", help="The same, but critical."),
    click.option("--stale", metavar="DURATION", help="No sample for so long is critical."),
    click.option("--baseline", metavar="START..END", help="Warn if it leaves this span's fit."),
    click.option("--recent", metavar="DURATION", help="What to compare with that fit [1h]."),
    click.option("--tolerance", metavar="Y", help="The bias that is fine [what noise explains]."),
)
LIMIT_FLAGS = (
    *("floor", "ceiling", "warn_within", "crit_within"),
    *("stale", "baseline", "recent", "tolerance"),
)


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number") from None


def _whole(text: str) -> float | str:
    """The daemon says what is wrong with anything else."""
    return text if text == "all" else int(text) if text.isdecimal() else number(text)


def _missing(flags: tuple[str, ...]) -> list[float] | dict[str, list[float]]:
    columns = {name: list(map(number, texts)) for name, texts in parse_missing(flags).items()}
    if ALL_COLUMNS in columns and len(columns) > 1:
        raise click.BadParameter("give --missing values for all columns or by column, not both")
    return columns.get(ALL_COLUMNS, columns)


_PARSERS: Any = {
    **{"keep": _whole, "degree": _whole, "terms": list},
    **{"missing": _missing, "valid": parse_valid, "baseline": edge_pair},
    **dict.fromkeys(("floor", "ceiling", "tolerance"), number),
}


def settings_from(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as `Client.configure` takes them."""
    settings = {}
    for name, value in flags.items():
        try:
            if value:
                is_unset = value in (UNSET, (UNSET,))
                settings[name] = None if is_unset else _PARSERS.get(name, str)(value)
        except click.BadParameter as error:
            error.param_hint = error.param_hint or f"--{name.replace('_', '-')}"
            raise
    return settings

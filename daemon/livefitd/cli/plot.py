"""The command that draws a fit to a file."""

from pathlib import Path
from typing import Any

import click

from livefit import Client
from livefit.results.display import printable
from livefit.results.units import Unit
from livefitd.cli.common import (
    fit_options,
    json_option,
    per_option,
    report,
    with_client,
    with_threshold,
)
from livefitd.views.points import fetch_evidence, span_of_fit
from livefitd.views.prospect import look_ahead
from livefitd.views.scene import compose
from livefitd.views.threshold import Threshold, default_to_run
from livefitd.views.wording import headline

_SUFFIXES = (".png", ".svg", ".pdf")


@click.command()
@click.argument("stream")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .png, .svg or .pdf file.",
)
@fit_options
@per_option
@with_threshold
@click.option("--breaks", is_flag=True, help="Draw when it changed, and each steady stretch.")
@json_option
@with_client
def plot(
    client: Client,
    stream: str,
    output: Path,
    per: str | None,
    threshold: Threshold | None,
    breaks: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Draw the samples of STREAM, its fit and residuals, and with --crossing its forecast."""
    if output.suffix.lower() not in _SUFFIXES:
        raise click.UsageError(f"the name of the output must end in {', '.join(_SUFFIXES)}")
    if breaks and threshold:
        raise click.UsageError("--breaks and --crossing are different plots; give one of them")
    try:
        from livefitd.views.breaks_figure import save_breaks
        from livefitd.views.figure import save_figure
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error}; plots need the extra livefit[plot]") from None

    if threshold:
        options = default_to_run(options)
    fit = client.fit(stream, **options)
    if fit.n == 0:
        raise click.ClickException(f"{printable(stream)}: {headline(fit, Unit())}")
    evidence = fetch_evidence(client, stream, fit, isinstance(options["last"], int))
    if breaks and fit.model:
        rows, options["last"] = client.breaks(stream, **options), None
        stretches = [client.fit(stream, **options | span_of_fit(row)) for row in rows]
        if any(abs(each.n - n) > n / 10 for each, n in zip(stretches, rows["n"], strict=True)):
            raise click.ClickException(
                "samples on both sides of a break share one time, so there is no axis to draw them "
                "on; `livefit breaks` lists the stretches, and `add` can give each sample its time"
            )
        save_breaks(output, fit, stretches, evidence, per)
    else:
        prospect, forecast = look_ahead(client, fit, threshold, options)
        save_figure(output, fit, compose(fit, evidence, prospect, forecast), prospect, per)
    report(as_json, {"file": str(output), "n": fit.n}, lambda: f"wrote {output}")

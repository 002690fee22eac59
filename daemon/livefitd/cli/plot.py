"""The command that draws a fit to a file."""

from pathlib import Path
from typing import Any

import click

from livefit import Client
from livefit.results.display import printable
from livefitd.cli.common import fit_options, json_option, report, with_client
from livefitd.cli.fits import crossing_option, default_to_run, per_option
from livefitd.views.points import fetch_evidence
from livefitd.views.scene import compose
from livefitd.views.wording import Unit, headline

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
@crossing_option
@json_option
@with_client
def plot(
    client: Client,
    stream: str,
    output: Path,
    per: str | None,
    crossing: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Draw the samples of STREAM, its fit and the residuals."""
    if output.suffix.lower() not in _SUFFIXES:
        raise click.UsageError(f"the name of the output must end in {', '.join(_SUFFIXES)}")
    try:
        from livefitd.views.figure import save_figure
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error}; plots need the extra livefit[plot]") from None

    fit = client.fit(stream, **options if crossing is None else default_to_run(options))
    if fit.n == 0:
        raise click.ClickException(f"{printable(stream)}: {headline(fit, Unit())}")
    evidence = fetch_evidence(client, stream, fit, isinstance(options["last"], int))
    save_figure(output, fit, compose(fit, evidence, crossing), crossing, per)
    report(as_json, {"file": str(output), "n": fit.n}, lambda: f"wrote {output}")

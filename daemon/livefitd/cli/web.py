"""The command that serves the live page and /metrics."""

import math
import re
import signal
from typing import Any

import click

import livefit
from livefitd.cli.common import CONNECT_SECONDS, connection_options, direction_options, span_options
from livefitd.views.stopping import until_stopped
from livefitd.views.threshold import Direction, Threshold, default_to_run

_DIRECTIONS: dict[str, Direction | None] = {"=": None, "<": "falling", ">": "rising"}


def _pattern_and_threshold(text: str) -> tuple[str, Threshold]:
    found = re.fullmatch(r"(.+)([=<>])([^=<>]+)", text, re.DOTALL)
    if not found or not math.isfinite(level := float(found[3])):
        raise ValueError("write it as 'tank/*<10', 'oven>250' or 'drift=0'")
    return found[1], Threshold(level, _DIRECTIONS[found[2]])


# A short timeout, so that the page and a scrape soon learn that the daemon has gone.
@click.command(context_settings={"default_map": {"timeout": 3}})
@click.option("--port", default=7471, type=click.IntRange(0, 65535), help="[7471]; 0 picks one.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A proxy's name. Repeatable.")
@click.option(
    "--metrics",
    multiple=True,
    metavar="PATTERN",
    help="Export these streams [those with limits]. Repeatable.",
)
@click.option(
    "--crossing",
    multiple=True,
    type=_pattern_and_threshold,
    metavar="PATTERN<Y",
    help="Also export the time until they fall to Y; > for rise, = for either. Repeatable.",
)
@direction_options
@span_options
@connection_options
def web(
    port: int,
    allow_host: tuple[str, ...],
    metrics: tuple[str, ...],
    crossing: tuple[tuple[str, Threshold], ...],
    direction: Direction | None,
    endpoint: str | None,
    key: str | None,
    timeout: float,
    **span: Any,
) -> None:
    """Serve a read-only live page and /metrics on 127.0.0.1.

    A span applies to the exported fits, and not to states; the page has its own picker.
    """
    from livefitd.views.serving import serving
    from livefitd.web.app import make_app
    from livefitd.web.stream_metrics import Export, limited_streams

    if any("*" in name for name in allow_host):
        raise click.UsageError("--allow-host takes whole names, not patterns")
    if direction and not crossing:
        raise click.UsageError(f"--{direction} needs --crossing")
    exports = [Export(pattern, span) for pattern in metrics] or [limited_streams(span)]
    exports += [
        Export(pattern, default_to_run(span), Threshold(level, own or direction))
        for pattern, (level, own) in crossing
    ]
    with until_stopped(), livefit.Client(endpoint, timeout=timeout, key=key) as client:
        try:
            client.connect(min(CONNECT_SECONDS, timeout))
            client.fits("-", **span)  # a span that cannot be read must not wait for a scrape
        except livefit.Timeout as error:
            click.echo(f"{error}; the page will wait for it", err=True)
        with serving(make_app(client, exports, allow_host), port) as url:
            click.echo(f"Serving {url} and {url}metrics; Ctrl-C stops")
            while True:
                signal.pause()

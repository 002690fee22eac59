"""The tour: a private daemon, simulated sensors, and their fits in the terminal and on the page."""

import itertools
import json
import logging
import math
import os
import shlex
import shutil
import sysconfig
import time
from collections.abc import Callable, Iterator
from importlib import import_module

import click

import livefitd
from livefit import Client, Fit, Forecast, Table, UnknownStream
from livefitd.cli.common import json_option
from livefitd.demo.simulation import DRIFT_AT, LEAK_AT, SENSORS, TANK, Simulation
from livefitd.views.stopping import on_stop
from livefitd.views.threshold import Threshold

_TICK_SECONDS = 0.2
_TICKS_PER_PRINT = 5

_INTRODUCTION = """\
A private daemon is fitting simulated sensors: a draining tank, a probe beside
a reference, and four batteries. It keeps nothing when it stops (Ctrl-C).
A cistern springs a leak after {leak} s, and an old probe starts to drift after {drift} s.
Watch their stored limits catch them.

In a second terminal:
  {exports}
  livefit forecast tank --crossing 0
  livefit fit probe
  livefit watch 'battery/*' --per 1m
  livefit check '*'
In a browser:
  {url}
  {url}?stream=cistern&last=1m&crossing=100&side=floor
"""

Moments = Iterator[tuple[float, list[Fit], Forecast | None, Table]]


@click.command()
@click.option("--seconds", type=click.FloatRange(0), help="Stop after this long.")
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="For the page [a free one].")
@json_option
def demo(seconds: float | None, port: int, as_json: bool) -> None:
    """Take the tour: fit simulated sensors, and catch a leak and a drifting probe."""
    # The compiler cannot be interrupted, and there is nothing to clean up yet.
    with on_stop(lambda *_: os._exit(0)):
        _load_kernels()
        from rich import get_console

        from livefitd.views.serving import serving
        from livefitd.web.app import make_app
        from livefitd.web.stream_metrics import Export

    animated = get_console().is_interactive and not as_json
    stops: list[object] = []  # a flag: an exception could leave the client with half a batch
    exports = [Export("*", {"last": "run"}), Export(TANK.stream, {"last": "run"}, Threshold(0))]
    with (
        on_stop(lambda number, _: stops.append(number)),
        livefitd.embedded() as client,
        serving(make_app(client, exports), port) as url,
    ):
        text = _INTRODUCTION.format(url=url, exports=_exports(client), leak=LEAK_AT, drift=DRIFT_AT)
        click.echo(text, err=as_json)
        limit = math.inf if seconds is None else seconds
        moments = _moments(client, limit, 1 if animated else _TICKS_PER_PRINT, lambda: bool(stops))
        (_print_json if as_json else _animate if animated else _print_tables)(moments)


def _load_kernels() -> None:
    logging.getLogger("livefitd").setLevel(logging.INFO)  # to hear that they are being compiled
    import_module("livefitd.server.embedded")
    import_module("livefitd.native.jit").compile_entries()


def _exports(client: Client) -> str:
    lines = [f"export LIVEFIT_ENDPOINT={client.endpoint}"]
    if not shutil.which("livefit"):  # as after `make demo`
        lines.append(f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"')
    return "\n  ".join(lines)


def _moments(client: Client, seconds: float, stride: int, stopped: Callable[[], bool]) -> Moments:
    """What the scoreboard shows, every `stride` ticks and at the end."""
    began = time.time()
    simulation = Simulation(client, began)
    for tick in itertools.count(1):
        time.sleep(_TICK_SECONDS)
        elapsed = time.time() - began
        simulation.advance(elapsed)
        is_last = elapsed >= seconds or stopped()
        if is_last or tick % stride == 0:
            yield elapsed, client.changes(last="run").fits, _tank_forecast(client), client.check()
        if is_last:
            return


def _tank_forecast(client: Client) -> Forecast | None:
    try:
        return client.forecast(TANK.stream)
    except UnknownStream:  # a visitor has just dropped it
        return None


def _print_json(moments: Moments) -> None:
    for elapsed, fits, _, checked in moments:
        slopes = {fit.stream: fit.slope for fit in fits}
        streams = [
            {"stream": each.stream, "slope": slopes.get(each.stream), "true_slope": each.slope}
            for each in SENSORS
        ]
        states = [{key: row[key] for key in ("stream", "state", "reason")} for row in checked]
        click.echo(json.dumps({"elapsed": elapsed, "streams": streams, "states": states}))


def _print_tables(moments: Moments) -> None:
    from rich import get_console

    from livefitd.demo.scoreboard import scoreboard

    console = get_console()
    for moment in moments:
        console.print(scoreboard(*moment, console.width), "")


def _animate(moments: Moments) -> None:
    from rich.live import Live

    from livefitd.demo.scoreboard import scoreboard

    with Live(auto_refresh=False) as live:
        for moment in moments:
            live.update(scoreboard(*moment, live.console.width), refresh=True)

import io
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from rich.console import Console

import livefit
from daemons import LIVEFIT
from livefitd.cli.main import main
from livefitd.demo.scoreboard import scoreboard
from livefitd.demo.simulation import DRIFT_AT, FAULTY, LEAK_AT, SENSORS, TANK, Simulation
from viewing import command, get_json


@pytest.mark.parametrize("seconds", [30, 130])
def test_the_fits_converge_on_the_truth_also_after_a_refill(client, seconds):
    simulation = Simulation(client, 1.7e9)
    for elapsed in range(seconds + 1):
        simulation.advance(elapsed)
    for sensor in SENSORS:
        assert client.fit(sensor.stream, last="run").slope == pytest.approx(sensor.slope, rel=0.02)
    empty = client.fit("tank", last="run").crossing(0).at - 1.7e9
    assert empty == pytest.approx(seconds + TANK.level(seconds) / -TANK.slope, abs=1)
    forecast = client.forecast("tank", end="latest").crossing(0, "floor")
    assert forecast.remaining == pytest.approx(TANK.level(seconds) / -TANK.slope, rel=0.1)


@pytest.mark.slow
def test_the_leak_and_the_drift_are_caught_and_nothing_else(client):
    simulation, changes = Simulation(client, 1.7e9), {}
    for elapsed in [*np.arange(0.2, 40, 0.2), *range(40, 1000, 3)]:
        simulation.advance(elapsed)
        checked = client.check(end="latest")
        for row in checked:
            seen = changes.setdefault(row["stream"], [("ok", 0)])
            seen += [(row["state"], elapsed)] * (row["state"] != seen[-1][0])
    leak, drift = changes.pop("cistern")[1:], changes.pop("old-probe")[1:]
    assert changes == {sensor.stream: [("ok", 0)] for sensor in SENSORS}
    # At first the leak is too short a run to forecast from.
    assert [state for state, _ in leak] == ["unknown", "warning", "critical"], leak
    assert LEAK_AT < leak[0][1] < leak[-1][1] < 30
    assert [state for state, _ in drift] == ["warning"] and DRIFT_AT < drift[0][1] < 30
    console = Console(file=io.StringIO(), width=200)
    console.print(scoreboard(elapsed, [], None, checked, 200))
    for words in (
        "CRITICAL cistern: has reached its floor of 100 L",
        "WARNING old-probe",
        "6 of 8",
    ):
        assert words in console.file.getvalue()


def test_it_stops_by_itself_and_ignores_the_users_daemon_and_key():
    settings = {"LIVEFIT_ENDPOINT": "nonsense", "LIVEFIT_KEY": "absent.key"}
    result = CliRunner().invoke(main, ["demo", "--seconds", "0", "--json"], env=settings)
    assert result.exit_code == 0, result.output
    streams = json.loads(result.stdout)["streams"]
    assert len(streams) == len(SENSORS) and all(each["slope"] is not None for each in streams)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_the_tour_works_when_piped_and_leaves_nothing(stop, tmp_path):
    with subprocess.Popen(
        [*LIVEFIT, "demo"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    ) as process:
        try:
            text = ""
            while "Calibration" not in text and (line := process.stdout.readline()):
                text += line
            rows = get_json(re.search(r"http\S+", text)[0], "/api/streams")["rows"]
            assert [row["verdict"]["limited"] for row in rows] == [True] * len(SENSORS + FAULTY)
            visitor = livefit.Client(re.search(r"ipc://\S+", text)[0])
            suggestions = re.findall(r"^  livefit (.*)", text, re.M)
            assert len(suggestions) == 4
            for suggestion in map(shlex.split, suggestions):
                once = ["--count=1"] if suggestion[0] == "watch" else []
                result = command(visitor, *suggestion, *once)
                assert result.stdout and not result.stderr and "UNKNOWN" not in result.stdout
        finally:
            process.send_signal(stop)
        text += process.stdout.read()
    assert process.returncode == 0 and "Traceback" not in text and "\x1b" not in text
    assert not list(tmp_path.iterdir())
    assert not Path(visitor.endpoint.removeprefix("ipc://")).parent.exists()

import json
import subprocess
import sys

import pytest

import livefit
import livefitd
from viewing import ODD_NAME, add_hourly, add_ramps, command

FORECAST = "--warn-within 9h --crit-within 2h --crossing"


@pytest.fixture(scope="module")
def client():
    with livefitd.embedded() as client:
        add_ramps(client, "tank/refilled", [30, 20, 10], [100, 90, 80])
        add_hourly(client, "tank/dry", [0, 0, 0])
        add_ramps(client, "tank/silent", [1000, 999, 998], hours_ago=5)
        add_hourly(client, "tank/new", [7])
        client.add("line", [0, 1], [0, 2])
        client.add(ODD_NAME, [0, 1], [0, 1e-9])
        client.flush()
        yield client


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("line --warn-slope 1:3", 0, "slope 2 | slope=2"),
        ("line --warn-slope 2", 0, "slope 2"),
        ("line --warn-slope 1 --crit-slope ~:5", 1, "slope 2"),
        ("line --warn-slope 3: --crit-slope @1:2", 2, "slope 2"),
        ("tank/refilled --last run --per 1h --crit-slope -9:", 2, "slope -10/h"),
        ("tank/new --crit-slope 0:1", 3, "too few"),
        (f"tank/refilled {FORECAST} -100", 0, "reaches -100 in 18.0 h"),
        (f"tank/refilled {FORECAST} 0", 1, "reaches 0 in 8.0 h"),
        (f"tank/refilled {FORECAST} 70", 2, "reaches 70 in"),
        (f"tank/refilled {FORECAST} 85", 0, "now 80, below 85 and falling"),
        (f"tank/refilled {FORECAST} 85 --last 20", 2, "has reached 85"),
        (f"tank/refilled {FORECAST} 85 --falling", 2, "has reached 85"),
        (f"tank/refilled {FORECAST} 85 --rising", 0, "not heading for 85"),
        (f"tank/refilled {FORECAST} 200", 0, "not heading for 200"),
        (f"tank/refilled {FORECAST} 200 --falling", 2, "has reached 200"),
        (f"tank/dry {FORECAST} 5 --falling", 2, "has reached 5"),
        (f"line {FORECAST} 5", 3, "not a trend"),
        ("tank/silent --warn-age 1h --crit-age 6h", 1, "5.0 h old"),
        ("tank/silent --last 1m --crit-slope 0:1 --crit-age 1h", 2, "no slope (empty)"),
        (f"tank/* {FORECAST} 0", 2, "1 critical, 1 warning, 1 unknown, 1 ok; tank/dry"),
        ("tank/* --crit-age 1d", 0, "4 ok | ok=4 warning=0"),
        ("absent --crit-age 1d", 3, "no stream matches"),
        ("line", 3, "give a limit"),
        ("--crit-age 1d", 3, "PATTERN"),
        ("line --colour", 3, "--colour"),
        ("line --crit-age soon", 3, "duration"),
        ("line --crit-slope 2:1", 3, "low end"),
        ("line --crit-slope nan:1", 3, "--crit-slope"),
        ("line --crit-age 1h --falling", 3, "--crossing"),
        ("line --crit-within 1h", 3, "--crossing"),
        ("line --crit-age 1h --last soon", 3, "duration"),
        ("tank/refilled --floor 85", 2, "has reached its floor of 85"),
        ("tank/refilled --floor 0 --warn-within 9h", 1, "reaches its floor of 0 in 8.0 h"),
        ("tank/refilled --crossing 85 --falling", 2, "has reached 85"),
        ("tank/refilled --floor 9 --ceiling 8", 3, "floor=9 is not below ceiling=8"),
        ("line --tolerance 1 --stale 1h", 3, "need a baseline"),
        ("tank/refilled --floor low", 3, "--floor"),
        ("tank/refilled --baseline 2026-01-01", 3, "START..END"),
    ],
)
def test_states(client, arguments, code, words):
    result = command(client, "check", *arguments.split())
    line = result.stdout.splitlines()[0]
    assert result.exit_code == code, line
    assert line.startswith(f"LIVEFIT {['OK', 'WARNING', 'CRITICAL', 'UNKNOWN'][code]} - ")
    assert words in line


def test_a_name_cannot_add_lines_or_performance_data(client):
    (line,) = command(client, "check", ODD_NAME, "--crit-slope", "1:").stdout.splitlines()
    assert line.isprintable() and line.split("|")[1:] == [" slope=0.000000001"]


def test_json_quiet_and_help(client):
    result = json.loads(command(client, "check", "tank/*", "--json", *FORECAST.split(), 0).stdout)
    assert result["state"] == "CRITICAL"
    assert [each["left"] for each in result["streams"][:2]] == pytest.approx(
        [0, 8 * 3600], rel=0.05
    )
    assert json.loads(command(client, "check", "--json").stdout)["state"] == "UNKNOWN"
    assert command(client, "check", "line", "-q", "--crit-slope", "5").stdout == ""
    assert "CRITICAL" in command(client, "check", "line", "-q", "--crit-slope", "1").stdout
    assert command(client, "check", "--help").exit_code == 0


def test_a_daemon_that_is_away_is_unknown(tmp_path):
    absent = livefit.Client(f"ipc://{tmp_path}/none")
    result = command(absent, "check", "s", "--crit-age", "1m", "--timeout", 0.05)
    assert result.exit_code == 3 and "no daemon answers" in result.stdout


def test_commands_start_without_heavy_libraries():
    code = (
        "import sys; from livefitd.cli import check, demo, fits, forecast, plot, watch, web;"
        "print({'matplotlib', 'numba', 'rich', 'scipy', 'starlette'} & set(sys.modules));"
        "import livefitd.web.app, livefitd.views.board; print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"set()", b"False"]

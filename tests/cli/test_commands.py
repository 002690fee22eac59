import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import livefit
from daemons import free_port, run
from exact import T
from livefitd.cli.main import main


@pytest.fixture
def cli(client):
    def invoke(*args, code=0, **options):
        client.flush()
        result = CliRunner().invoke(
            main,
            list(map(str, args)),
            env={"LIVEFIT_ENDPOINT": client.endpoint},
            catch_exceptions=False,
            **options,
        )
        assert result.exit_code == code, result.output
        return (
            result.stderr
            if code
            else json.loads(result.stdout)
            if "--json" in args
            else result.stdout
        )

    return invoke


@pytest.fixture
def batteries(client):
    hours = np.arange(48)
    wobble = 0.01 * np.sin(hours * 2.0)
    client.add("battery/recharged", y=100 - 2 * (hours % 24) + wobble, time=T + 3600 * hours)
    client.add("battery/slow", y=90 - 0.1 * hours + wobble, time=T + 3600 * hours)
    client.add("battery/charging", y=40 + hours + wobble, time=T + 3600 * hours)


def test_add_and_fit(cli):
    for x, y in enumerate([-1, 0.7, 0.9, 2.1]):
        cli("add", "oven", x, y)
    assert "y = 0.95·x - 0.75" in cli("fit", "oven")
    fields = cli("fit", "oven", "--no-intercept", "--last", 3, "--json")
    assert livefit.Fit.from_json(json.dumps(fields)).predict(14) == pytest.approx(8.8)
    cli("add", "tank", 5, "--time", "2023-01-01", "--weight", 2)
    assert cli("add", "co", "raw=1", "rh=-2", 3, "--json")["added"] == 1
    assert [row["inputs"] for row in cli("streams", "--json")] == [["raw", "rh"], ["x"], ["time"]]
    assert "2023-01-01T00:00:00Z  5       2" in cli("samples", "tank")


def test_a_forecast_uses_the_last_run_and_says_so(cli, batteries):
    text = cli("fit", "battery/recharged", "--crossing", 10, "--per", "1h")
    assert "expected at 2023-11-17 19:1" in text and "95% range" in text
    assert "24 samples (since the last jump" in text and "per 1h" in text
    fields = cli(
        "fit", "battery/recharged", "--crossing", 10, "--per", "1h", "--end", "latest", "--json"
    )
    assert (fields["slope_per"], fields["crossing"]["state"]) == (
        pytest.approx(-2, abs=0.01),
        "approaching",
    )
    assert "not heading there" in cli("fit", "battery/charging", "--crossing", 10)


def test_who_runs_out_first(cli, batteries):
    lines = cli(
        "fit",
        "battery/*",
        "--last",
        "1d",
        "--end",
        "latest",
        "--crossing",
        10,
        "--sort",
        "crossing",
        "--limit",
        10,
    ).splitlines()
    assert [line.split()[0][8:] for line in lines[1:]] == ["recharged", "slow", "charging"]
    assert lines[3].endswith("not heading there")


def test_configure_relate_delete_export_merge_and_drop(cli, client, batteries, tmp_path):
    cli("configure", "new*", "--keep", 5, "--half-life", "1d", "--missing", -200, "--valid", "y=0:")
    cli("configure", "new*", "--keep", "none")
    settings = cli("configure", "new", "--json")
    assert [settings[name] for name in ("keep", "half_life", "missing", "valid")] == [
        10_000,
        "1d",
        [-200],
        {"y": [0, None]},
    ]
    related = cli(
        "relate", "battery/slow", "battery/charging", "--every", "1h", "--shift=-1h", "--json"
    )
    assert (related["slope"], related["n"]) == (pytest.approx(-0.1, abs=0.001), 47)
    assert cli("delete", "battery/slow", "--end", T + 7200, "--json") == {"deleted": 2}
    cli("export", "battery/*", "-o", tmp_path / "state")
    assert "replace" in cli("merge", tmp_path / "state", code=1)
    assert cli("drop", "*", "--json") == {"dropped": 3}
    assert cli("merge", "-", "--json", input=(tmp_path / "state").read_bytes()) == {"merged": 3}
    assert cli("status", "--json")["streams"] == 3 and "streams: 3" in cli("status")


def test_failure_is_1_and_misuse_is_2(cli):
    assert "no stream 'absent'" in cli("fit", "absent", code=1)
    assert "not a number" in cli("add", "s", 1, "warm", code=2)
    cli("add", "s", 1, "nan", code=1)
    assert "duration" in cli("fit", "s", "--last", "soon", code=2)
    assert "trend" in cli("fit", "s", "--per", "1h", code=2)


def test_names_stay_text(cli, client):
    client.add("\x1b]0;title\x07", {"\x1b[2J": [0, 1, 2]}, [0, 1, 3])
    for args in (
        ["streams"],
        ["fit", "*"],
        ["fit", "\x1b]0;title\x07"],
        ["samples", "\x1b]0;title\x07"],
    ):
        assert "\x1b" not in cli(*args, color=True)


def test_with_no_daemon_it_says_how_to_start_one():
    result = run("fit", "s", "--endpoint", f"tcp://127.0.0.1:{free_port()}")
    assert (result.returncode, result.stdout) == (1, "") and "livefit serve" in result.stderr


def test_commands_load_nothing_heavy_before_they_run():
    code = "import sys; from livefitd.cli.main import main; "
    code += "main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = set(
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert "click" in loaded and not loaded & {"numba", "scipy", "polars", "matplotlib", "uvicorn"}


@pytest.mark.parametrize("narrow", ["tank/1", "tank/1*"])
def test_unsetting_says_what_a_wider_pattern_still_gives(cli, narrow):
    cli("configure", "tank/*", "--stale", "3h")
    assert "stale is still 3h, from a wider" in cli("configure", narrow, "--stale", "none")
    assert "still" not in cli("configure", "tank/*", "--stale", "none", "--keep", "none")


def test_skips_are_not_passed_off_as_the_spans(cli, client):
    client.add("s", [1, 2, 3, 4], [1, 2, 4, np.nan], time=T + np.arange(4))
    assert "skipped 1 over all time" in cli("fit", "s", "--end", T + 3)

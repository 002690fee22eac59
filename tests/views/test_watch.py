import asyncio
import io
import json
import signal
import subprocess
from contextlib import ExitStack
from subprocess import PIPE

import numpy as np
import pytest
from rich.console import Console

import livefit
from daemons import LIVEFIT, free_port
from livefitd.cli.watch import Changes
from livefitd.views.board import MOST_FOLLOWED, Board
from livefitd.views.terminal import terminal_table
from livefitd.views.threshold import Threshold
from viewing import ODD_NAME, add_hourly, add_ramps, command, daemon_at


def add_lines(client, slopes):
    for name, slope in slopes.items():
        client.add(name, [0, 1], [0, slope])
    client.flush()


def test_watch_gives_every_fit_and_then_only_changes(client):
    add_lines(client, {"a/1": 1, "a/2": 2, "b": 3})
    fits = client.watch("a/*", every=0.001)
    assert [next(fits).slope, next(fits).slope] == [1, 2]
    for name in ("a/2", "a/3", "a/2"):
        add_lines(client, {"b": 0, name: 2})
        assert next(fits).stream == name


def test_async_watch_does_the_same(client):
    async def follow():
        async with livefit.AsyncClient(client.endpoint) as other:
            fits = other.watch(every=0.001, last=2)
            seen = [await anext(fits), await anext(fits)]
            await other.add("b", [0, 1], [0, 5])
            return [fit.slope for fit in [*seen, await anext(fits)]]

    add_lines(client, {"a": 1, "b": 2})
    assert asyncio.run(follow()) == [1, 2, 5]


def test_unchanged_streams_are_not_sent(client):
    add_lines(client, {f"s/{number}": 1 for number in range(50)})
    assert client.changes(since=client.changes().mark).fits == []


def test_piped_output_is_one_line_for_each_change(client):
    add_hourly(client, "tank", [30, 20, 10, 100, 90, 80])
    client.add("plane", {"a": 1, "b": 2}, 3.0)
    client.flush()
    result = command(client, "watch", "--count=3", "--every=0.001", "--crossing=0", "--per=1h")
    plane, tank = map(json.loads, result.stdout.splitlines())
    assert plane["crossing"] is plane["slope_per"] is None
    assert tank["slope_per"] == pytest.approx(-10)
    assert tank["crossing"]["remaining"] == pytest.approx(8 * 3600, rel=0.01)


def test_a_forecast_that_falls_overdue_is_a_change(client):
    client.add("tank", y=np.linspace(100, 50, 51), time=1e9 + np.arange(51))
    changes = Changes(client, "*", {"end": 1e9 + 60}, None, Threshold(10))
    assert [each["crossing"]["state"] for each in changes.look()] == ["approaching"]
    assert changes.look() == []
    changes.options["end"] += 100  # the forecast's clock
    assert [each["crossing"]["state"] for each in changes.look()] == ["overdue"]
    assert changes.look() == []


@pytest.mark.parametrize("misuse", ["--every=0", "--per=x", "--sort=crossing", "--last=soon"])
def test_misuse(client, misuse):
    assert command(client, "watch", "--count=1", misuse).exit_code == 2


def test_the_command_outlasts_a_restart_and_stops_on_ctrl_c(tmp_path):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    arguments = ["watch", "--every=10ms", "--timeout=1", "--endpoint", endpoint]
    with ExitStack() as cleanup:
        with daemon_at(endpoint, tmp_path) as client:
            add_lines(client, {"s": 1})
            process = subprocess.Popen([*LIVEFIT, *arguments], stdout=PIPE, stderr=PIPE, text=True)
            cleanup.enter_context(process)
            cleanup.callback(process.send_signal, signal.SIGINT)
            assert json.loads(process.stdout.readline())["n"] == 2
        assert "still trying" in process.stderr.readline()
        with daemon_at(endpoint, tmp_path):
            assert json.loads(process.stdout.readline())["n"] == 2
    assert process.returncode == 0


def test_the_board_follows_changes_and_drops(client):
    def names():
        board.refresh(10)
        return [row[0] for row in board.rows(10)]

    board = Board(client, "*", {}, "-slope")
    assert names() == [] and "No stream" in board.footer(0)
    add_lines(client, {"a": 1, "b": 2})
    client.add("new", 0.0, 0.0)
    assert names() == ["b", "a", "new"]
    add_lines(client, {"a": 9})
    assert names() == ["a", "b", "new"]
    client.drop("b")
    assert names() == ["a", "new"] and board.rows(2)[1][2] == "too few"


def test_the_board_sorts_by_forecast(client):
    for name, levels in {"a": [1, 2, 3], "b": [9, 8, 7], "c": [5, 4, 3]}.items():
        add_ramps(client, name, levels)
    board = Board(client, "*", {}, "crossing", "1h", Threshold(0))
    board.refresh(3)
    assert [(row[0], row[2], row[-1]) for row in board.rows(3)] == [
        ("c", "-1/h", "in 3.0 h"),
        ("b", "-1/h", "in 7.0 h"),
        ("a", "1/h", "not heading there"),
    ]


def test_the_board_of_a_large_fleet_fetches_a_screenful(client):
    board = Board(client, "*", {}, "-slope")
    board.refresh(3)
    add_lines(client, {f"s/{number}": number for number in range(MOST_FOLLOWED + 1)})
    board.refresh(3)
    board.refresh(3)
    assert [row[2] for row in board.rows(99)] == ["500", "499", "498"]
    assert board.footer(3) == "3 of over 500 streams"


@pytest.mark.parametrize("width", [40, 120])
def test_a_terminal_shows_names_as_text_and_numbers_whole(width):
    row = [ODD_NAME, "3,000,000", "-1.594e-06/s", "7.2e-05"]
    console = Console(file=io.StringIO(), width=width)
    console.print(terminal_table(["stream", "n", "slope", "±"], [row], width))
    _, line = console.file.getvalue().splitlines()
    assert line.isprintable() and "-1.594e-06/s" in line
    assert ("[bold]" in line and "7.2e-05" in line) if width > 40 else "7.2" not in line

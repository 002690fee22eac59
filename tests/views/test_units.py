"""A stream's unit, wherever its values are shown."""

import numpy as np
import pytest
from test_plot import texts_of

import livefitd
from livefitd.views.board import Board
from livefitd.web.page.detail import stream_detail
from livefitd.web.page.overview import stream_list
from viewing import add_ramps, command

ODD_UNIT = "<i>[red]$x_$"
BASELINE = "--baseline ..1000000100"


@pytest.fixture(scope="module")
def client():
    x, times = np.arange(200.0) % 7, 1e9 + np.arange(200)
    noise = np.random.default_rng(0).normal(0, 1e-5, 200)
    with livefitd.embedded() as client:
        client.configure("tank", unit="L")
        client.configure(["probe", "logged"], unit="ppm")
        client.configure("logged", target="log(y)")
        client.configure("odd", unit=ODD_UNIT)
        for name in ("tank", "plain", "odd"):
            add_ramps(client, name, [100, 90, 80])
        client.add("probe", x, 2 * x + 1 + 3 * (times >= 1e9 + 100) + noise, time=times)
        client.add("logged", x, np.exp(2 * x + noise), time=times)
        client.flush()
        yield client


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("fit tank --per 1h", ["a trend of -10 L/h that ends at y = 80 L"]),
        ("fit probe", [", with y in ppm", " ppm, blocks errors"]),
        ("fit * --per 1h", ["-10 L/h", "80 L", " ppm/unit", "-10/h"]),
        (
            "forecast tank --per 1h --at +1h",
            ["80 L and falling, at -10 L/h", "reading 80 L", "L (95%"],
        ),
        ("forecast t* --per 1h --at +1h", ["80 L", "-10 L/h"]),
        (f"score probe {BASELINE}", ["bias 3 ppm (", "total 300 ppm (", "rmse 3 ppm"]),
        (f"score pro* {BASELINE}", ["3 ppm", "300 ppm"]),
        ("rolling tank --window 10 --per 1h", ["-10 L/h", "80 L"]),
        ("breaks probe", ["2 ppm/unit", "4 ppm"]),
        ("samples tank", ["y (L)"]),
        ("watch tank --count 1", ['"unit": "L"']),
        ("relate tank plain --every 5m", ["with y in L"]),
    ],
)
def test_commands_show_it(client, arguments, words):
    output = command(client, *arguments.split()).output
    assert all(each in output for each in words), output


@pytest.mark.parametrize(
    "arguments",
    [
        "fit logged",
        "fit log*",
        "fit pro* --target log(y)",
        "rolling logged --window 50",
        "breaks probe --target log(y)",
        f"score logged {BASELINE}",
        f"score log* {BASELINE}",
    ],
)
def test_figures_in_another_target_have_none(client, arguments):
    result = command(client, *arguments.split())
    assert result.exit_code == 0 and "ppm" not in result.output.replace("with y in ppm", "")


def test_the_board_and_the_page_show_it(client):
    board = Board(client, "tank", {}, per="1h")
    board.refresh(1)
    assert {"-10 L/h", "80 L"} <= set(board.rows(1)[0])
    slopes = {
        row["stream"]: row["cells"]["slope"] for row in stream_list(client, {"per": "1h"})["rows"]
    }
    assert [slopes[name] for name in ("tank", "plain", "logged")] == ["-10 L/h", "-10/h", "2"]
    detail = stream_detail(client, {"stream": "tank", "per": "1h", "crossing": "0"})
    facts = {title: value for title, value, _ in detail["facts"]}
    assert (facts["Slope"], facts["Reaches 0 L"]) == ("-10 L/h", "in 8.0 h")
    assert detail["charts"]["y_label"] == "y (L)"


def test_it_stays_text(client, tmp_path):
    texts = texts_of(client, tmp_path / "fit.svg", "odd", "--crossing=70")
    assert {f"y ({ODD_UNIT})", f"residual ({ODD_UNIT})", f"threshold 70 {ODD_UNIT}"} <= texts
    assert f"y ({ODD_UNIT})" in texts_of(client, tmp_path / "breaks.svg", "odd", "--breaks")
    for result in (client.fit("odd"), client.forecast("odd")):
        assert "&lt;i&gt;" in result._repr_html_() and "<i>" not in result._repr_html_()

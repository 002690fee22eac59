import sys
from xml.etree import ElementTree

from livefit.results.display import printable
from viewing import ODD_NAME, add_hourly, add_ramps, command


def texts_of(client, path, *arguments):
    result = command(client, "plot", *arguments, "-o", path)
    assert result.exit_code == 0, result.output
    return {node.text for node in ElementTree.parse(path).iterfind(".//{*}text")}


def test_a_line_with_names_that_stay_text(client, tmp_path):
    client.add(ODD_NAME, {"$x_$": [0, 1, 2, 3]}, [-1, 0.7, 0.9, 2.1])
    client.flush()
    texts = texts_of(client, tmp_path / "fit.svg", ODD_NAME)
    assert {printable(ODD_NAME), "$x_$", "y = 0.95·$x_$ - 0.75"} <= texts
    assert {"samples", "fit", "95% range of the fit", "residual"} <= texts


def test_a_forecast_starts_at_the_last_jump(client, tmp_path):
    add_ramps(client, "tank", [30, 20, 10], [100, 90, 80])
    texts = texts_of(client, tmp_path / "fit.svg", "tank", "--crossing=0", "--per=1h")
    assert {"threshold 0", "a trend of -10/h that ends at y = 80"} <= texts
    assert {"forecast", "95% range of the forecast"} <= texts
    assert "reaches 0 in 8.0 h; now 80, above 0 and falling" in texts


def test_one_sample_as_png(client, tmp_path):
    add_hourly(client, "s", [1])
    assert command(client, "plot", "s", "-o", tmp_path / "fit.png").exit_code == 0
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_failures_say_why_and_write_nothing(client, tmp_path, monkeypatch):
    def failure(*arguments, name="fit.png"):
        result = command(client, "plot", *arguments, "-o", tmp_path / name)
        return result.exit_code, result.stderr

    add_hourly(client, "s", [1, 2], hours_ago=1)
    assert failure("s", "--last=1m") == (1, "Error: s: no samples in this span\n")
    assert failure("absent")[0] == 1
    assert failure("s", name="fit.txt")[0] == 2
    monkeypatch.delitem(sys.modules, "livefitd.views.figure")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "livefit[plot]" in failure("s")[1]
    assert not list(tmp_path.iterdir())

import json

import numpy as np
import pytest
from click.testing import CliRunner

from change_trials import minutes, noise
from exact import T
from livefitd.cli.main import main

BASELINE = f"--baseline=..{T + 60 * 400}"


@pytest.fixture
def run(client):
    rng, at = np.random.default_rng(0), np.arange(1000)
    x = rng.uniform(0, 9, 1000)
    y = x * np.where(at < 600, 2, 1.8) + 0.1 * noise(rng, 1000)
    client.add("pump/1", x, y, time=minutes(1000))
    client.add("pump/2", {"a": x, "b": at % 5}, y + at % 5, time=minutes(1000))
    client.add("tank", y=abs(at - 600) + noise(rng, 1000), time=minutes(1000))
    client.flush()

    def run(*words, status=0):
        result = CliRunner().invoke(main, [*map(str, words), "--endpoint", client.endpoint])
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    return run


def test_score(run, client, tmp_path):
    saved = tmp_path / "fit.json"
    saved.write_text(json.dumps(run("fit", "pump/1", "--end", T + 24_000, "--level=0.8", "--json")))
    score = run("score", "pump/1", "--against", saved, "--last=300", "--json")
    assert score["bias"] == pytest.approx(-0.9, abs=0.1) and score["level"] == 0.8
    assert run("score", "pump/1", BASELINE, "--last=300", "--json")["bias"] == score["bias"]
    assert "y is below the fit" in run("score", "pump/1", BASELINE)
    assert run("score", "pump/*", BASELINE).count("below") == 2
    assert [row["n"] for row in run("score", "*", BASELINE, "--json")] == [600] * 3
    assert run("samples", "pump/1", "--against", saved, "--last=1", "--json")[0]["residual"] < 0.3
    assert "either --against" in run("score", "pump/1", status=2)
    assert "START..END" in run("score", "pump/1", "--baseline=2026-01-01", status=2)


def test_rolling_and_breaks(run, client):
    assert run("rolling", "tank", "--window=100", "--json") == list(client.rolling("tank", 100))
    assert "/h" in run("rolling", "tank", "--window=3h", "--every=1h", "--per=1h")
    assert "coef.b" in run("rolling", "pump/2", "--every=200")
    assert [row["n"] for row in run("breaks", "pump/2", "--json")] == pytest.approx(
        [600, 400], abs=2
    )
    assert run("breaks", "pump/1").startswith("1 break, the newest at 2023-11-15 08:1")
    assert run("breaks", "tank", "--last=300").startswith("no break\n")
    assert run("breaks", "tank", "--last=1h") == "no samples in that span\n"


def test_samples_with_no_times_and_with_no_fit(run, client, tmp_path):
    x = np.arange(400) % 7
    client.add("untimed", x, x * np.where(np.arange(400) < 300, 2, 3))
    client.add("still", np.ones(400), np.arange(400))
    client.flush()
    assert "offset" in run("breaks", "untimed") and "(no variation)" in run("breaks", "still")
    assert "share one time" in run(
        "plot", "untimed", "--breaks", "-o", tmp_path / "a.png", status=1
    )


@pytest.mark.parametrize("stream", ["pump/1", "pump/2", "tank"])
def test_a_plot_of_breaks(run, stream, tmp_path):
    run("plot", stream, "--breaks", "-o", tmp_path / "breaks.svg")
    drawn = (tmp_path / "breaks.svg").read_text()
    assert ">1 break<" in drawn and drawn.count(">from 2023-11-1") == 2

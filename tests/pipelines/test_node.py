"""The Node.js sensor in the docs, installed and run as the docs say."""

import os
import shlex
import shutil
import subprocess

import pytest
from pipelines_page import blocks

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("the sensor needs node and npm, which are not installed")
    folder = tmp_path_factory.mktemp("sensor")
    (source,), (commands,) = blocks("Node.js", "js"), blocks("Node.js", "sh")
    install, start = map(shlex.split, commands.splitlines())
    (folder / "sensor.mjs").write_text(source)
    (folder / "package.json").write_text("{}")  # or npm would look for a project further up
    subprocess.run([*install, "--no-audit", "--no-fund"], cwd=folder, check=True, timeout=200)

    def run(endpoint):
        env = {**os.environ, "LIVEFIT_ENDPOINT": endpoint}
        return subprocess.run(
            start, cwd=folder, env=env, capture_output=True, text=True, timeout=60
        )

    return run


def test_the_sensor_feeds_a_daemon_and_prints_what_the_docs_show(sensor, daemon):
    result = sensor(daemon.endpoint)
    assert (result.returncode, [result.stdout]) == (0, blocks("Node.js", "text")), result.stderr
    with daemon.client() as client:
        fit = client.fit("oven")
    assert (fit.n, fit.skipped, fit.slope, fit.intercept) == (4, 1, 0.25, 20)


def test_the_sensor_reports_a_refusal(sensor, daemon):
    with daemon.client() as client:
        client.add("oven", {"volts": 1}, 1)
    result = sensor(daemon.endpoint)
    assert result.returncode == 1
    assert "Error: inputs: " in result.stderr

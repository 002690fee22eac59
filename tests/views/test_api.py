"""The HTTP API gives what the commands print."""

import json
import re
import shlex
import subprocess
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
import pytest
from starlette.datastructures import QueryParams

import livefitd
from livefit.terms.zones import zone_named
from livefitd.views.serving import serving
from livefitd.web.app import make_app
from livefitd.web.query import fields_of, span_of
from viewing import command, get, program

T = 1_700_000_000
END = f"{T + 36_000}"


@pytest.fixture(scope="module")
def site():
    with livefitd.embedded() as client, serving(make_app(client), 0) as url:
        rng, times = np.random.default_rng(0), T + 60 * np.arange(600)
        for name, rate in {"tank": 0.1, "tank/2": 0.12, "7": 0.01}.items():
            client.add(name, y=100 - rate * np.arange(600) + rng.normal(0, 0.1, 600), time=times)
        a, b = rng.uniform(1, 2, (2, 600))
        client.add("probe", {"a": a, "b, c": b}, a - b + rng.normal(0, 0.1, 600), time=times)
        client.configure("tank*", floor=30)
        client.flush()
        yield client, url


def ask(url, request):
    op, _, query = request.partition("?")
    response = get(url, f"/api/v1/{op}", **parse_qs(query, keep_blank_values=True))
    return response.status, json.loads(response.text)


def timeless(value):
    """Without what depends on the moment of asking."""
    if isinstance(value, dict):
        return {
            name: timeless(each) for name, each in value.items() if name not in ("age", "queried")
        }
    return list(map(timeless, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("request_", "arguments"),
    [
        ("fit?stream=7", "fit 7"),
        ("fit?stream=tank&last=100&robust=true&per=1h", "fit tank --last 100 --robust --per 1h"),
        ("fit?stream=tank&start=2023-11-15T01:00+01:00", "fit tank --start 2023-11-15T00:00Z"),
        ("fit?stream=probe&inputs=b, c&intercept=0", "fit probe --input 'b, c' --no-intercept"),
        (
            "fit?stream=probe&terms=a&terms=below(a, 1.5)",
            "fit probe --term a --term 'below(a, 1.5)'",
        ),
        (f"fit?stream=tank&crossing=0&end={END}", f"fit tank --crossing 0 --end {END}"),
        ("fits?sort=-slope&limit=2&level=0.9", "fit '*' --sort=-slope --limit 2 --level 0.9"),
        (
            "fits?pattern=tank*&crossing=0&side=floor&end=latest&sort=crossing",
            "fit 'tank*' --crossing 0 --falling --end latest --sort crossing",
        ),
        (
            "forecast?stream=tank&crossing=10&side=floor&at=+2h&end=latest",
            "forecast tank --crossing 10 --falling --at +2h --end latest",
        ),
        ("forecast?stream=tank*&end=latest", "forecast 'tank*' --end latest"),
        ("rolling?stream=probe&window=2h&every=1h", "rolling probe --window 2h --every 1h"),
        ("rolling?stream=tank&window=100&every=", "rolling tank --window 100"),
        ("check?warn_within=3h&end=latest&pattern=t*", "check 't*' --warn-within 3h --end latest"),
        (f"check?pattern=probe&baseline=..{T + 9000}", f"check probe --baseline ..{T + 9000}"),
        ("check?pattern=7&crit_slope=0..&per=1h", "check 7 --crit-slope 0: --per 1h"),
        ("check?pattern=none", "check none"),
        ("check?pattern=7", "check 7"),
    ],
)
def test_an_answer_is_that_of_the_command(site, request_, arguments):
    client, url = site
    printed = json.loads(command(client, *shlex.split(arguments), "--json").stdout)
    status, answer = ask(url, request_)
    assert (status, timeless(answer)) == (200, timeless(printed))


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ("drop?pattern=*", 404, "there are fit, fits"),
        ("fit?", 400, "needs a stream"),
        ("fit?stream=absent", 404, "no stream 'absent'"),
        ("fit?stream=tank&lats=5", 400, "no field 'lats'"),
        ("fit?stream=tank&stream=7", 400, "given 2 times"),
        ("fit?stream=tank&robust=maybe", 400, "true or false"),
        ("fit?stream=tank&level=high", 400, "level"),
        (f"fit?stream=tank&last={'9' * 5000}", 400, "last"),
        ("fits?crossing=10,5", 400, "such as 10.5"),
        ("forecast?stream=tank&side=floor", 400, "side needs crossing"),
        ("check?baseline=2026", 400, "START..END"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_request_is_told_why(site, request_, status, words):
    found, answer = ask(site[1], request_)
    assert found == status and words in answer["error"]["message"]


@pytest.mark.integration
def test_the_manuals_requests_work_with_curl(site):
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    addresses = re.findall(r"http://127.0.0.1:7471/(api/[^\s'\"`]+)", page)
    assert len(addresses) >= 5
    for address in addresses:
        arguments = program("curl"), "--fail", "--silent", "--noproxy", "*", site[1] + address
        assert json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("zone", ["+01:00", "+1", "UTC+1", "%2B01:00"])
def test_the_plus_of_a_zone_needs_no_escape(zone):
    query = QueryParams(f"tz={zone}")
    for fields in (fields_of(query, ["tz"]), span_of(query)):
        assert zone_named(fields["tz"]).utcoffset(None) == timedelta(hours=1)

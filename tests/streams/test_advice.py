"""Following any of a refusal's advice succeeds."""

import random
import re
import shlex
from collections import Counter
from itertools import count

import numpy as np
import pytest

import livefit
import livefitd
from daemons import run
from exact import T

_TIMES = T + np.cumsum(np.random.default_rng(0).choice([0, 1, 7, 60, 600], 6000))
_NEEDING_ROWS = {"robust": {"robust": True}, "terms": {"terms": ["time", "weekend"], "degree": 2}}
_NAMES = (f"s{at}" for at in count())


def fed(client, **settings):
    client.configure(name := next(_NAMES), **settings)
    client.add(name, y=np.sin(np.arange(len(_TIMES))), time=_TIMES)
    return name


def fields(text):
    found = re.findall(r"(\w+)=([\w:.-]+)", text)
    return {name: int(value) if value.isdigit() else value for name, value in found}


def random_span(rng):
    start, end = sorted(rng.randint(_TIMES[0] - 999, _TIMES[-1] + 999) for _ in range(2))
    return rng.choice(
        [
            {"start": start, "end": min(end, start + rng.choice([100, 3000, 10**6]))},
            {"start": start},
            {"end": end},
            {"last": rng.choice(["1m", "2h"]), "end": end},
            {"last": rng.choice([5, 500, 9000]), "end": end},
            {"last": 2000},
        ]
    )


@pytest.mark.parametrize("call", ["fit", "robust", "terms", "relate"])
@pytest.mark.parametrize("settings", [{"keep": 0}, {"keep": 1000, "retain": "1d"}])
@pytest.mark.slow
def test_each_way_out_of_a_refused_span_works(client, call, settings):
    def ask(name, options):
        return (
            client.relate(name, name, **options)
            if "every" in options
            else client.fit(name, **options)
        )

    rng, name, followed = random.Random(0), fed(client, **settings), Counter()
    for _ in range(60):
        options = random_span(rng) | _NEEDING_ROWS.get(call, {})
        options |= {"every": rng.choice(["1m", "7m", "1h"])} if call == "relate" else {}
        try:
            ask(name, options)
            continue
        except livefit.Refused as refusal:
            texts, ways = re.split("; (?:or )?", str(refusal))[1:], refusal.ways
        assert ways
        for text, way in zip(texts, ways, strict=True):
            followed[kind := next(iter(way))] += 1
            assert fields(text) == {k: v for k, v in way[kind].items() if v is not None}
            if kind == "configure":
                ask(fed(client, **settings | way[kind]), options)
            else:
                assert ask(name, options | way[kind]).n > 0 or call == "relate", (options, way)
    assert followed["configure"] > 5 and followed.total() > followed["configure"] + 5


@pytest.mark.parametrize("settings", [{"keep": 10}, {"keep": 1000, "half_life": "1d"}])
def test_the_span_that_a_refused_delete_names_can_be_deleted(client, settings):
    rng, followed = random.Random(0), 0
    with livefitd.embedded() as edge:
        for _ in range(12):
            edge.configure(name := fed(client, **settings), **settings)
            edge.add(name, y=np.zeros(900), time=_TIMES[:900] + rng.randrange(10**5))
            client.merge(edge.export(name))
            start = rng.randint(_TIMES[0], _TIMES[3000])
            try:
                client.delete(
                    name, start=start, end=_TIMES[-9] if "half_life" in settings else start + 5000
                )
            except livefit.Refused as refusal:
                assert client.delete(name, **fields(str(refusal))) > 0
                followed += 1
    assert followed > 6


def test_a_keep_that_is_already_enough_is_not_advised(client):
    name = fed(client, keep=10)
    client.configure(name, keep=9000)
    with pytest.raises(livefit.Refused, match="last=10") as refusal:
        client.fit(name, last=500)
    assert "keep=" not in str(refusal.value)


@pytest.mark.slow
def test_a_refused_command_prints_commands_that_work(client):
    name = fed(client, keep=100)
    client.flush()
    refused = run("fit", "--last", 900, "--endpoint", client.endpoint, name, "--degree=2")
    commands = [shlex.split(line, True) for line in refused.stderr.split("Try:\n")[1].splitlines()]
    assert [words[1] for words in commands] == ["fit", "fit", "configure"]
    assert "--degree=2" in commands[0] and "--degree=2" not in commands[1]
    assert [run(*words[1:]).returncode for words in commands] == [0, 0, 0]
    assert client.settings(name)["keep"] == 900

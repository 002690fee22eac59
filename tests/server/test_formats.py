"""Data that a release stored must open, whole, in every later one.

Each sample holds what `fill` adds. The store was copied from a running daemon, so it has a log.
"""

import gzip
from pathlib import Path

import numpy as np
import pytest

import livefitd
from exact import T
from livefitd.streams import exchange

SAMPLES = Path(__file__).with_name("formats")


def fill(client):
    times = T + 60 * np.arange(200)
    client.configure("*", keep=20)
    client.configure("faded", half_life="1h", degree=2, missing=[-1], valid={"y": [-5, 5]})
    with livefitd.embedded() as edge:
        edge.add("merged", y=times % 7, time=times + 1)
        client.merge(edge.export())
    for rows in np.split(times, 2):
        client.add(["faded", "merged"] * 100, y=(rows % 13 / 4).repeat(2), time=rows.repeat(2))
        client.add("wide", {"a": rows % 11, "b": rows % 17}, rows % 19, weight=2, time=rows)
        client.flush()
    client.add("faded", y=-1, once="job")
    client.flush()


def answers(client):
    spans = {}, {"last": 10}, {"start": T + 6400}
    fits = [client.fit(name, **span) for name in client.streams()["stream"] for span in spans]
    return [(fit.stream, fit.n, fit.skipped, fit.start, fit.coef) for fit in fits]


@pytest.mark.parametrize("version", [1])
def test_a_stored_daemon_opens(client, tmp_path, version):
    fill(client)
    stored = gzip.decompress((SAMPLES / f"store-{version}.db.gz").read_bytes())
    (tmp_path / "livefit.db").write_bytes(stored)
    with livefitd.embedded(tmp_path) as opened:
        assert answers(opened) == answers(client)
        assert opened.settings("faded") == client.settings("faded")
        opened.add("faded", y=-1, once="job")
        assert opened.flush().repeated == 1


@pytest.mark.parametrize("version", [1])
def test_an_export_merges(client, version):
    fill(client)
    with livefitd.embedded() as opened:
        opened.merge((SAMPLES / f"export-{version}.livefit").read_bytes())
        assert answers(opened) == answers(client)


def test_rows_that_version_1_took_against_a_rule_on_the_time_stay(tmp_path):
    """It has 102 samples from T on, two in its log, under valid={"time": [T + 50, None]}."""
    stored = gzip.decompress((SAMPLES / "store-1-time-rule.db.gz").read_bytes())
    (tmp_path / "livefit.db").write_bytes(stored)
    for skipped in (2, 3):
        with livefitd.embedded(tmp_path) as opened:
            opened.add("s", y=1, time=T)
            assert (opened.fit("s").n, opened.fit("s").skipped) == (102, skipped)


def test_a_later_export_replaces_one_of_version_1(tmp_path):
    stored = gzip.decompress((SAMPLES / "store-1.db.gz").read_bytes())
    (tmp_path / "livefit.db").write_bytes(stored)
    with livefitd.embedded(tmp_path) as opened:
        parts = exchange.decode_parts(opened.export("merged"))
        other = exchange.decode_parts((SAMPLES / "export-1.livefit").read_bytes())[1].state
        opened.merge(exchange.encode([parts[1]._replace(revision=1, state=other)]), replace=True)
        assert (opened.samples("merged")["time"] % 60 == T % 60).all()

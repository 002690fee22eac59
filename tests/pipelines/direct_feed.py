"""Streams under "spark/" must equal those that a direct feed made under "direct/"."""

import numpy as np
import pyarrow as pa
import pytest

T = 1_700_000_000
MAPPING = {"x": ["t", "rh"], "y": "volts", "time": "ts", "weight": "w"}


def readings(rows, keys=3, seed=0):
    """Three days out of order, with equal times, nulls and an error code."""
    rng = np.random.default_rng(seed)
    t, rh = rng.normal(20, 3, rows), rng.integers(30, 70, rows)
    volts = np.where(rng.random(rows) < 0.01, 85, 0.1 * t - 0.01 * rh + rng.normal(size=rows))

    def with_nulls(values, kind=None):
        return pa.array(values, kind, mask=rng.random(rows) < 0.01)

    seconds = T + 600 * rng.integers(3 * 144, size=rows)
    return pa.table(
        {
            "id": with_nulls(rng.integers(keys, size=rows)),
            "t": with_nulls(t),
            "rh": with_nulls(rh),
            "volts": volts,
            "w": rng.uniform(1, 2, rows),
            "ts": with_nulls(seconds * 10**6, pa.timestamp("us", "UTC")),
        }
    )


def configure(client):
    client.configure("*", keep=50)
    client.configure("*/0", terms=["log(rh)", "t*rh", "time"], target="1/y")
    client.configure("*/1", keep=7, degree=2, resolution="5m", missing=[85])
    client.configure("*/2", half_life="6h", valid={"t": [15, None]})


def add_directly(client, table):
    client.add_frame(table, "direct/{id}", **MAPPING)
    return client.flush()


def assert_same_streams(client):
    direct = client.streams("direct/*")["stream"].tolist()
    folded = [name.replace("direct", "spark") for name in direct]
    assert client.streams("spark/*")["stream"].tolist() == folded != []
    for name, reference in zip(folded, direct, strict=True):
        for span in ({}, {"last": 7}, {"start": T - 800 + 86_400}):
            fit, expected = client.fit(name, **span), client.fit(reference, **span)
            for field in ("status", "n", "skipped", "omitted", "start", "end"):
                assert getattr(fit, field) == getattr(expected, field), field
            assert list(fit.coef) == list(expected.coef)
            ours, theirs = (
                np.array([*each.coef.values(), *each.stderr.values(), each.sse], float)
                for each in (fit, expected)
            )
            assert ours == pytest.approx(theirs, rel=1e-12, nan_ok=True)
        np.testing.assert_equal(
            *(client.samples(each, partial=True).columns for each in (name, reference))
        )
        history = client.history(name)
        for column, values in client.history(reference).columns.items():
            np.testing.assert_allclose(history[column], values, rtol=1e-14, err_msg=column)

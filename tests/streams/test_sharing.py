"""Threads that share the streams of a query answer as one thread does."""

import threading

import numpy as np
import pytest

import livefitd
from exact import T
from livefitd.engine import solving, workspace

QUERIES = {
    "folding": lambda client: client.fits(),
    "robust": lambda client: client.fits(last=20, robust=True),
    "forecasts": lambda client: client.fits(crossing=0, last="run", end="latest"),
    "windows": lambda client: client.rolling("trend/0", 20, 1, last=40, quantile=0.5),
}


def answer(query):
    """With the memory that is left. The samples wait, so the query itself folds them."""
    rng = np.random.default_rng(0)
    with livefitd.embedded() as client:
        client.configure("*", keep=40)
        for at in range(23):
            steps = np.arange(60 + 7 * at)
            y = 90 - steps / 4 + rng.normal(size=len(steps)).cumsum()
            for part in np.split(steps, range(10, len(steps), 10)):
                client.add(f"trend/{at}", y=y[part], time=T + 60 * part)
                client.add(f"line/{at}", part % 11, y[part], time=T + 60 * part)
                client.flush()
        table = query(client)
        del table.columns["age" if "age" in table else "offset"]
        return list(table), client.status()["memory_bytes"]


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_the_answer_and_the_memory_are_the_same(query, monkeypatch):
    alone, pools, fit = answer(query), set(), solving.fit_selections
    monkeypatch.setattr(workspace, "_THREADS", 3)
    monkeypatch.setattr(workspace, "_SMALLEST_SHARE", 2)
    monkeypatch.setattr(solving, "fit_selections", lambda *a: pools.add(a[0]) or fit(*a))
    assert answer(query) == alone
    assert len(pools) == 3


def test_a_failure_in_another_thread_is_raised(monkeypatch):
    def work(pool, share):
        if threading.current_thread() is not caller:
            raise MemoryError

    caller = threading.current_thread()
    monkeypatch.setattr(workspace, "_THREADS", 2)
    with pytest.raises(MemoryError):
        workspace.Workspace().share(5000, work)

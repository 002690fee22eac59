"""What only `AsyncClient` has to get right: many tasks, cancellation, and a free event loop."""

import asyncio
import signal
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import livefit
from livefit import async_client
from livefit.values import limits


@pytest.fixture
def run(daemon):
    def run(scenario):
        async def main():
            async with livefit.AsyncClient(daemon.endpoint, timeout=60) as client:
                return await scenario(client)

        result = asyncio.run(main())
        assert not async_client._sleepers
        return result

    return run


@contextmanager
def paused(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


async def waiting(call):
    """The call as a task that has started, and that has let this one run while it waits."""
    task = asyncio.ensure_future(call)
    for _ in range(5):
        await asyncio.sleep(0.002)
    assert not task.done()
    return task


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_many_tasks_share_a_client_and_each_gets_its_own_answers(run):
    async def sensor(client, number):
        for count in range(1, 5):
            await client.add(f"s/{number}", count, number * count)
            fit = await client.fit(f"s/{number}")
            assert (fit.stream, fit.n) == (f"s/{number}", count)
        return fit.slope, (await client.flush()).added

    results = run(lambda client: asyncio.gather(*(sensor(client, n) for n in range(500))))
    slopes, added = zip(*results, strict=True)
    assert slopes == pytest.approx(range(500))
    assert sum(added) == 2000


def test_one_tasks_error_does_not_reach_another(run):
    async def scenario(client):
        await client.add("a", [0, 1], [0, 1])
        calls = [client.fit(name) for name in ("a", "nothing") * 50]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert list(map(type, run(scenario))) == [livefit.Fit, livefit.UnknownStream] * 50


def test_the_loop_runs_while_the_daemon_is_silent(run, daemon):
    async def scenario(client):
        with paused(daemon):
            await client.add("a", [0, 1], [0, 3])
            calls = client.fit("a"), client.flush(), client.drop("b")
            tasks = [await waiting(call) for call in calls]
        return await asyncio.gather(*tasks)

    fit, receipt, dropped = run(scenario)
    assert (fit.slope, receipt.added, dropped) == (3, 2, 0)


def test_a_tight_loop_of_adds_lets_other_tasks_run(run):
    async def scenario(client):
        for _ in range(3):
            other = asyncio.create_task(asyncio.sleep(0))
            for _ in range(1_000_000):
                await client.add("a", 1.0, 2.0)
                if other.done():
                    break
            assert other.done()

    run(scenario)


def test_a_frame_is_converted_off_the_loop(run):
    class Frame(pd.DataFrame):
        @property
        def iloc(self):
            with pytest.raises(RuntimeError, match="no running event loop"):
                asyncio.get_running_loop()
            return super().iloc

    async def scenario(client):
        await client.add_frame(Frame({"v": [1, 2]}), "a", x="v", y="v")
        return await client.fit("a")

    assert run(scenario).n == 2


def test_a_cancelled_querys_late_reply_reaches_nobody(run, daemon):
    async def scenario(client):
        await client.add(["a", "b"], [0, 0], [0, 0])
        await client.flush()
        with paused(daemon):
            first, second = await waiting(client.fit("a")), await waiting(client.fit("b"))
            await cancel(first)
        return await second

    assert run(scenario).stream == "b"


def test_a_cancelled_flush_loses_nothing_and_repeats_nothing(run, daemon):
    async def scenario(client):
        with paused(daemon):
            for x in range(3):
                await client.add("a", x, x)
                await cancel(await waiting(client.flush()))
        return await client.flush(), await client.fit("a")

    receipt, fit = run(scenario)
    assert receipt.added == fit.n == 3


def test_a_cancelled_change_still_happens_and_its_refusal_is_heard(run, daemon):
    async def scenario(client):
        await client.add("a", 0, 0)
        with paused(daemon):
            await cancel(await waiting(client.drop("a")))
            await cancel(await waiting(client.delete("a", start=0)))
        with pytest.raises(livefit.UnknownStream):
            await client.flush()
        return await client.streams()

    assert len(run(scenario)) == 0


def test_a_full_buffer_holds_adds_back_and_a_cancelled_one_is_whole_or_absent(
    run, daemon, monkeypatch
):
    monkeypatch.setattr(limits, "CLIENT_BUFFER_BYTES", 10_000)
    values = np.arange(10_000.0)

    async def scenario(client):
        with paused(daemon):
            await cancel(await waiting(client.add("taken", values, values)))
            await cancel(await waiting(client.add("not taken", values, values)))
        return await client.fits()

    assert [(row["stream"], row["n"]) for row in run(scenario)] == [("taken", 10_000)]


def test_cancelling_the_owner_still_flushes(run, daemon):
    async def owner():
        async with livefit.AsyncClient(daemon.endpoint) as client:
            await client.add("a", 1.0, 2.0)
            await asyncio.Event().wait()

    async def scenario(client):
        await cancel(await waiting(owner()))
        return await client.fit("a")

    assert run(scenario).n == 1


def test_closing_ends_the_calls_that_wait(run, daemon):
    async def scenario(client):
        with paused(daemon):
            query = await waiting(client.status())
            await client.close()
            with pytest.raises(livefit.Refused, match="closed"):
                await query

    run(scenario)


def test_a_client_outlives_its_event_loop(daemon):
    client = livefit.AsyncClient(daemon.endpoint)
    for count in (1, 2):
        asyncio.run(client.add("a", count, count))
        assert asyncio.run(client.fit("a")).n == count
    asyncio.run(client.close())

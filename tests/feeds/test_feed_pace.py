"""A live feed hurries the disk only for a broker, and outlasts a daemon that is out of memory."""

import io
import threading

import pytest

from daemons import Daemon
from filling import fill
from livefitd.feeds.feeder import Feeder
from livefitd.feeds.mapping import Mapping
from livefitd.feeds.samples import Converter
from livefitd.feeds.sources.mqtt_flow import Acknowledger, Copies, Lateness, filters_for
from livefitd.feeds.sources.pace import UNPACED, Pace
from livefitd.feeds.sources.pipes import pipe_samples
from livefitd.feeds.tally import Tally


@pytest.mark.parametrize(("allowed", "commits"), [(20, 10), (2, 49)])
def test_a_broker_with_a_queue_waits_for_the_disk_at_most_once(monkeypatch, allowed, commits):
    monkeypatch.setattr("livefitd.feeds.sources.mqtt_flow._PROMPT_SECONDS", 1000)
    acked, settled, waits = [], [], 0
    pace = Pace(lambda: True, lambda: settled.append(len(acked)), None)
    acknowledger = Acknowledger(lambda mid, _: acked.append(mid), pace)
    for mid in range(100):
        if mid - len(acked) == allowed:
            waits += 1
            acknowledger.poll()
        commits_before = len(settled)
        acknowledger.add([(mid, 1)])
        if len(settled) > commits_before:
            acknowledger.poll()
    assert acked == list(range(100))
    assert waits <= 1 and (len(settled) == commits if allowed == 20 else len(settled) >= commits)


@pytest.mark.parametrize("window", [1, 20, 60_000])
@pytest.mark.parametrize("queued", [0, 1, 40, 55])
@pytest.mark.parametrize("fresh_per_round", [0, 3])
def test_a_backlog_is_late_to_its_last_message_and_then_ends(window, queued, fresh_per_round):
    waiting, unacknowledged, late, fences = ["old"] * queued, [], [], []
    acks = Acknowledger(lambda *_: unacknowledged.pop(), UNPACED)
    lateness = Lateness(lambda: fences.append(None))
    lateness.restart(True)
    for turn in range(200):
        sent = [waiting.pop(0) for _ in range(min(window - len(unacknowledged), len(waiting)))]
        unacknowledged += sent
        late += [(each, lateness.note_message()) for each in sent]
        if fences:
            lateness.note_fence()
            fences.clear()
        acks.add([(0, 1)] * len(sent))
        lateness.turn(acks)
        waiting += ["new"] * (fresh_per_round - turn % 2 if window > fresh_per_round > 0 else 0)
    assert [is_late for kind, is_late in late if kind == "old"] == [True] * queued
    assert not lateness.note_message() and late.count(("new", True)) <= 20


def test_only_another_subscriptions_copy_is_a_twin():
    copies, ids = Copies(), ([7], [None], [None], [7], [7], [7, 9])
    assert [copies.is_twin("a", b"1", each) for each in ids] == [0, 1, 0, 1, 0, 0]
    assert filters_for("a/b") == {
        *("a/b", "a/+", "+/b", "+/+", "#", "a/#", "+/#", "a/b/#", "a/+/#", "+/b/#", "+/+/#")
    }


@pytest.mark.slow
def test_samples_that_waited_for_memory_are_counted_once(tmp_path):
    rows = [f"{at},{at},{y}\n" for y in ("1", "oops", "1e200") for at in range(5000)]
    mapping, stop, tally = Mapping("s/{k}", ("y",), ("x",)), threading.Event(), Tally()
    with Daemon(tmp_path, "--memory-limit", "30MB") as daemon, daemon.client() as client:
        fill(client)
        client.drop("filler/*00")
        feeder = Feeder(client, mapping, tally)
        pipe = io.BytesIO("".join(["k,x,y\n", *rows]).encode())
        for samples in pipe_samples(pipe, Converter(mapping), stop, feeder.pace(stop)):
            feeder.send(samples)
        assert len(client.streams("s/*")) < 5000
        client.drop("filler/*")
        feeder.settle()
        assert client.streams()["n"].sum() == 5000
    counts = {reason: lines.count for reason, lines in tally.skips.items()}
    assert (tally.added, counts) == (5000, {"not_a_number": 5000, "too_large": 5000})

"""What is told, and in which words, with no sockets or clocks."""

import json

import numpy as np
import pytest

from livefit import Table
from livefitd.alerts.backlog import MESSAGES, Backlog
from livefitd.alerts.policy import GRACE_SECONDS, Change, Policy
from livefitd.alerts.wording import compose

HEALTHY = {"problem": None, "warning": None}
FULL = {"problem": "the disk is full", "warning": None}
LETTERS = {"c": "critical", "w": "warning", "u": "unknown", "o": "ok"}
LOOKS = {letter: (state, state) for letter, state in LETTERS.items()}
LOOKS |= {"n": ("ok", "critical"), "m": ("ok", "warning"), "v": ("warning", "critical"), "-": None}


def table(look, spacing=60):
    rows = [] if look is None else [["s", *look, "why", 1.0, None, None, spacing]]
    names = "stream", "state", "nearly", "reason", "value", "unit", "remaining", "spacing"
    return Table(dict(zip(names, np.array(rows, object).reshape(-1, 8).T, strict=True)))


def told(looks, restarts):
    """A look a minute, and a letter for what each tells."""
    saved, letters, policy = {}, "", Policy(600, {})
    for minute, letter in enumerate(looks):
        changes = policy.streams(table(LOOKS[letter]), 60.0 * minute)
        letters += "".join(change.state[0] for change in changes) or "."
        saved |= json.loads(json.dumps(policy.take_unsaved()))
        saved = {key: value for key, value in saved.items() if value is not None}
        policy = Policy(600, saved) if restarts else policy
    return letters, saved


def test_a_slow_sensor_that_hovers_does_not_flap():
    policy, hourly = Policy(None, {}), "cnncnnnc" + "n" * 7
    looks = (table(LOOKS[letter], 3600) for letter in hourly)
    changes = [each for at, look in enumerate(looks) for each in policy.streams(look, 3600.0 * at)]
    assert [(each.state, each.time / 3600) for each in changes] == [("critical", 0), ("ok", 14)]


def test_a_slow_hover_soon_stays_in_alarm():
    assert told(("ccc" + "n" * 30) * 30, restarts=True)[0].replace(".", "") == "coc"
    assert told(("c" * 31 + "o" * 29) * 15, restarts=True)[0].replace(".", "") == "cocococ"


CASES = {
    "a healthy first look": ("oonm", "...."),
    "an unknown first look": ("uuo", "u.o"),
    "worse at once": ("owwcc", ".w.c."),
    "a refill": ("ocuuuoo", ".c...o."),
    "hovering": ("cn" * 30, "c" + "." * 59),
    "hovering between alarms": ("cv" * 30, "c" + "." * 59),
    "a narrow recovery": ("c" + "n" * 12, "c" + "." * 10 + "o."),
    "a relapse starts the hold again": ("cnnnnnc" + "n" * 11, "c" + "." * 16 + "o"),
    "hovering at the milder limit": ("c" + "mv" * 12, "c" + "." * 11 + "w" + "." * 12),
    "wide swings": ("co" * 10 + "o" * 10, "cococ" + "." * 24 + "o"),
    "one relapse in two steps": ("cowco", "cowco"),
    "a first unknown is no alarm": ("uococo", "uococo"),
    "relapses age": ("coco" + "o" * 361 + "coco", "coco" + "." * 361 + "coco"),
    "a new stream": ("--uuoo", "......"),
    "a stream that stays unknown": ("-" + "u" * 12 + "o", "." * 11 + "u.o"),
    "dropped in alarm": ("c---c", "c.u.c"),
    "dropped and fed again": ("c-c-o", "c...o"),
    "dropped while healthy": ("o---", "...."),
}


@pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarting"])
@pytest.mark.parametrize(("looks", "expected"), CASES.values(), ids=CASES)
def test_what_is_told(looks, expected, restarts):
    assert told(looks, restarts)[0] == expected


@pytest.mark.parametrize("restarts", [False, True])
def test_a_stream_that_has_long_been_well_or_is_gone_is_forgotten(restarts):
    assert told("coco" + "o" * 362, restarts)[1] == told("c--", restarts)[1] == {"": True}


def test_only_a_lasting_absence_is_told_and_then_the_return():
    policy = Policy(600, {})
    for start in (0, 100):
        assert not policy.daemon_fails("gone", start, start + GRACE_SECONDS - 1)
        assert not policy.daemon_answers(HEALTHY, start + GRACE_SECONDS)
    assert not policy.daemon_fails("gone", 200, 210)
    [away] = policy.daemon_fails("gone", 210, 220)
    assert away[:2] == (None, "critical") and "gone" in away.reason
    policy = Policy(600, policy.take_unsaved())
    assert not policy.daemon_fails("gone", 230, 300)
    [back] = policy.daemon_answers(HEALTHY, 310)
    assert back.state == "ok" and "answers again" in back.reason


def test_an_unhealthy_daemon_that_goes_and_returns():
    policy = Policy(600, {})
    changes = policy.daemon_answers(FULL, 0) + policy.daemon_answers(FULL, 1)
    changes += policy.daemon_fails("gone", 10, 40)
    changes += policy.daemon_answers(FULL, 50) + policy.daemon_answers(FULL, 51)
    changes += policy.daemon_answers({"problem": None, "warning": "memory"}, 60)
    assert [change.state for change in changes] == ["critical"] * 3 + ["warning"]
    assert ["disk" in change.reason for change in changes] == [True, False, True, False]


def change(stream, state, time=0):
    return Change(stream, state, "a reason of some length", None, time)


def test_a_backlog_is_bounded_and_keeps_each_alarm_and_the_last_word():
    backlog, saved = Backlog({}), {}
    for at in range(1000):
        saved |= backlog.add([change("a", "ok" if at % 2 else "critical", at)])
    backlog, sent = Backlog(json.loads(json.dumps(saved))), []
    while backlog.first:
        sent.append([each.time for each in backlog.first])
        backlog.remove_first()
    assert sent == [[at] for at in range(MESSAGES - 1)] + [[998, 999]]


@pytest.mark.parametrize("room", [128, 1600, 26_000])
def test_a_digest_fits_with_the_worst_first(room):
    changes = [change(f"ü/{at}", "ok") for at in range(9999)] + [change("last", "critical")]
    title, body, state = compose(changes, 0, room)
    assert (title, state) == ("livefit: 1 critical, 9,999 ok", "critical")
    assert body.startswith("last is critical") and len(body.encode()) <= room
    assert f"and {10_001 - len(body.splitlines()):,} more" in body


def test_a_late_message_says_when():
    assert "as of" in compose([change("a", "ok", 2e9)], 2e9 + 3600, 999).body
    assert "as of" not in compose([change("a", "ok", 2e9)], 2e9 + 1, 999).body


def test_a_warning_is_told_in_a_sentence():
    title, body, _ = compose([change("tank/2", "warning")], 0, 999)
    assert title == "livefit: tank/2 has a warning" and body.startswith("tank/2 has a warning: ")

"""Runs the simulation in tests/simulation, and checks that it reached what it is meant to."""

from collections import Counter
from functools import cache

import pytest

from cores import freeing_cores
from livefitd.storage import journal
from simulation.world import World

SEEDS = range(6)
IN_EVERY_RUN = [
    *(f"crash when {stage}" for stage in ("idle", "cut", "torn", "written")),
    *(f"message {fault}" for fault in ("lost", "repeated", "reordered")),
    *(f"{op}: ok" for op in ("add", "configure", "delete", "drop", "merge")),
    *(f"{what} meets deferred work" for what in ("crash", "delete", "merge", "query")),
    *(f"exact fit: {kind}" for kind in ("line", "trend", "wide", "faded", "unfolded", "fading")),
    "add: no reply",
    "add to a merged stream",
    "add with cursor",
    "add with once",
    "late row",
    "log replayed",
    "log trimmed",
    "merge that replaces",
    "reply repeated",
    "rows folded",
]
IN_SOME_RUN = [
    *(f"add: {code}" for code in ("bad_request", "cursor_moved", "once_conflict")),
    *(f"skip: {why}" for why in ("missing", "invalid", "too_large", "weight", "future")),
    *(f"exact fit: {what}" for what in ("merged", "spike", "totals", "weights")),
    "buckets joined",
    "burst",
    "configure: needs_force",
    "configure meets deferred work",
    "delete: span",
    "delete from a merged stream",
    "drop meets deferred work",
    "drop of a merged stream",
    "exact fit: span that omits a bucket",
    "merge: already_merged",
    "merge of a stale export",
    "merge with cursor",
    "merge with once",
    "move of a lapsed cursor",
    "repeat under a once key",
]


@pytest.fixture(scope="module")
def events_of(tmp_path_factory):
    """Runs each seed once, whichever tests ask for it."""

    @cache
    def run(seed):
        with pytest.MonkeyPatch.context() as patch, freeing_cores():
            # Sweep as often as possible, and spread each sweep over many commits.
            patch.setattr(journal, "SMALLEST_SWEPT_LOG_BYTES", 0)
            patch.setattr(journal, "_SLICE_BYTES", 1)
            return World(tmp_path_factory.mktemp("simulation") / "livefit.db", seed).run()

    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_exactly_the_samples_sent_are_kept_and_fitted(events_of, seed):
    events = events_of(seed)
    assert [event for event in IN_EVERY_RUN if not events[event]] == []
    assert events["exact fit: span"] > 20


def test_the_rarer_cases_are_reached(events_of):
    events = sum(map(events_of, SEEDS), Counter())
    assert [event for event in IN_SOME_RUN if not events[event]] == []

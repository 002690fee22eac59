"""The loop that looks at the daemon, and posts what the policy finds."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from livefit import Client, Error, Table, Timeout
from livefit.errors import shown
from livefit.results.display import printable
from livefitd.alerts.delivery import POLICY, Couriers, Destination, StandardOutput
from livefitd.alerts.policy import STATES, Change, Policy
from livefitd.alerts.store import Store, state_path

log = logging.getLogger(__name__)

_STATUS_SECONDS = 5  # the daemon's absence is noticed this soon, however rare the checks


def notify(
    client: Client,
    pattern: str,
    services: Mapping[str, Destination],
    folder: Path,
    every_seconds: float,
    hold_seconds: float | None,
) -> NoReturn:
    """`services` are keyed by their URLs."""
    store = Store(state_path(folder, client.endpoint, pattern, list(services)))
    policy = Policy(hold_seconds, store.saved.get(POLICY, {}))
    destinations = {f"url {at}": services[url] for at, url in enumerate(sorted(services))}
    lookout = _Lookout(client, pattern, policy)
    with Couriers(store, {"lines": StandardOutput(), **destinations}) as couriers:
        check_at = time.monotonic()
        while True:
            began = time.monotonic()
            changes = lookout.look(with_streams=began >= check_at)
            couriers.post(changes, policy.take_unsaved())
            if began >= check_at:
                # A slow check leaves the daemon at least as long for its other work.
                check_at = began + max(every_seconds, 2 * lookout.check_seconds)
            time.sleep(max(0, min(check_at, began + _STATUS_SECONDS) - time.monotonic()))


class _Lookout:
    def __init__(self, client: Client, pattern: str, policy: Policy) -> None:
        self._client, self._pattern, self._policy = client, pattern, policy
        self._has_asked = self._is_failing = False
        self._scope: tuple[bool, bool] | None = None
        self.check_seconds = 0.0

    def look(self, with_streams: bool) -> list[Change]:
        asked, self.check_seconds = time.time(), 0.0
        try:
            status, began = self._client.status(), time.monotonic()
            # Only a check that works can end a failure, as it may be the check that fails.
            table = self._client.check(self._pattern) if with_streams or self._is_failing else None
            self.check_seconds = min(time.monotonic() - began, _STATUS_SECONDS)
        except Error as error:
            if not self._has_asked and not isinstance(error, Timeout):
                raise  # a wrong key or pattern
            if not self._is_failing:
                log.warning("%s; waiting for it", printable(str(error)))
            self._has_asked = self._is_failing = True
            return self._policy.daemon_fails(str(error), asked, time.time())
        self._has_asked, self._is_failing = True, False
        changes = self._policy.daemon_answers(status, now := time.time())
        if table is not None:
            self._describe(table)
            changes += self._policy.streams(table, now)
        return changes

    def _describe(self, table: Table) -> None:
        """Says what is watched, since silence could also mean a mistyped pattern."""
        scope = len(table) > 0, bool(table["limited"].any())
        if scope == self._scope:
            return
        self._scope, pattern = scope, shown(self._pattern)
        if not len(table):
            log.warning("no stream matches %s yet; watching for one", pattern)
        elif not scope[1]:
            log.warning("no stream of %s has limits yet; see `livefit configure`", pattern)
        else:
            counts = {state: int((table["state"] == state).sum()) for state in STATES}
            found = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
            log.warning("watching %s: %s", pattern, found)

"""The options of `check`."""

from collections.abc import Sequence

from livefit.results.outlook import Side
from livefit.values.options import FitOptions
from livefit.values.times import Duration, Time


class CheckOptions(FitOptions, total=False):
    """Limits that outrank the stored ones, and some that only a query has."""

    floor: float | None
    ceiling: float | None
    warn_within: Duration | None
    crit_within: Duration | None
    stale: Duration | None
    baseline: Sequence[Time | None] | None
    recent: Duration | None
    tolerance: float | None
    crossing: float | None
    """A level, in place of the stored one on its `side`, or of both."""
    side: Side | None
    warn_age: Duration | None
    warn_slope: Sequence[float | bool | None] | None
    """(low, high), for the slope or the coefficient of the one term in `inputs`."""
    crit_slope: Sequence[float | bool | None] | None
    per: Duration | None
    """The unit of time of those ranges."""
    limited: bool
    """Leave out the streams that have no stored limit."""
    reasons: bool
    """False leaves out that column, which takes most of the time for a large fleet."""
    sketch: bool
    """Add a column with 48 means of y that picture each stream's last week."""
    limit: int | None
    """How many rows to give."""

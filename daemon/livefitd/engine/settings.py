"""The settings of one stream. It imports no kernel, so the daemon can check its file at once."""

import math
from typing import Any, NamedTuple

from livefit.terms.grammar import Formula
from livefit.values.times import DAY, SECOND, duration_text
from livefitd.stats.rules import ALL_COLUMNS

ByColumn = tuple[tuple[str, tuple[float, ...]], ...]


class Settings(NamedTuple):
    """What `configure` sets for a stream. Durations are nanoseconds."""

    keep: int = 10_000
    resolution: int = 3600 * SECOND
    retain: int = 90 * DAY
    degree: int = 1
    half_life: int = 0
    expire: int = 0
    missing: ByColumn = ()
    valid: ByColumn = ()
    terms: tuple[str, ...] = ()
    target: str = "y"
    tz: str = "UTC"
    errors: str = ""
    baseline: tuple[int, int] = (0, 0)
    """One of the limits. The engine needs it too, to keep that stretch of history fine."""

    @property
    def formula(self) -> Formula:
        return Formula(self.terms, self.target, self.tz)

    def to_wire(self) -> dict[str, Any]:
        """The settings in the form that `configure` takes."""
        missing = {name: list(values) for name, values in self.missing}
        valid = {name: [v if math.isfinite(v) else None for v in pair] for name, pair in self.valid}
        return {
            "keep": self.keep,
            "resolution": duration_text(self.resolution),
            "retain": duration_text(self.retain),
            "degree": self.degree,
            "half_life": duration_text(self.half_life) if self.half_life else None,
            "expire": duration_text(self.expire) if self.expire else None,
            "missing": missing.get(ALL_COLUMNS, missing or None),
            "valid": valid or None,
            "terms": list(self.terms) or None,
            "target": self.target,
            "tz": self.tz,
            "errors": self.errors or None,
        }

"""Applies the zone that a time names by an abbreviation, such as CEST."""

import numpy as np
import polars as pl

from livefit.errors import shown
from livefit.values.times import MISSING, SECOND
from livefitd.feeds.raw import mask
from livefitd.feeds.values.dates import Stamps
from livefitd.feeds.values.zones import Zone

_HOUR = 3600 * SECOND
# CST, PST, MST, BST, IST and others are left out, since they differ from country to country.
_BY_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "AKDT",
    -7: "PDT",
    -6: "MDT",
    -5: "EST",
    -4: "EDT",
    0: "UTC GMT WET",
    1: "CET MEZ WEST",
    2: "CEST MESZ EET SAST",
    3: "EEST",
    8: "AWST HKT SGT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_OFFSETS = {name: int(at * _HOUR) for at, names in _BY_HOURS.items() for name in names.split()}
_AFTER_CLOCK = r"\d[-:. ]\d+\s*(?:[AP]\.?M\.?)?\s*([A-Z]{1,5})?(?:\s+\d{4})?\]?$"


class Abbreviations:
    """An abbreviation outranks the season: 12:00 EST is 17:00 UTC in July too."""

    def __init__(self, zone: Zone | None) -> None:
        self._zone = zone
        self._offsets = _OFFSETS | (zone.seasons() if zone else {})
        self._seen: set[str] = set()

    @property
    def needed_zone(self) -> bool:
        return not self._seen <= _OFFSETS.keys()

    @property
    def notes(self) -> list[str]:
        return [
            f"times marked {name} were read as UTC{self._offsets[name] / _HOUR:+g}"
            if name in self._offsets
            else f"{name} gives no offset, so it is left to --tz"
            for name in sorted(self._seen)
        ]

    def apply(self, texts: pl.Series, stamps: Stamps) -> Stamps:
        """Times whose abbreviation is unknown stay local, for --tz to place."""
        values, local, unsure, doubt = stamps
        names = texts.str.to_uppercase().str.extract(_AFTER_CLOCK)
        names = names.set(pl.Series(~local | (values == MISSING)), None)
        self._seen.update(names.drop_nulls().unique())
        offsets = names.replace_strict(self._offsets, default=None, return_dtype=pl.Int64)
        unknown = mask(names.is_not_null() & offsets.is_null())
        # One offset cannot stand for both CST and CDT.
        several = len(self._seen - self._offsets.keys()) > 1
        if unknown.any() and (not self._zone or (self._zone.is_fixed and several)):
            unsure = unsure | unknown
            doubt = doubt or (
                f"{shown(texts[int(np.argmax(unknown))])} names a zone that differs from country "
                "to country; give --tz with a place, such as --tz America/Chicago"
            )
        values = values - offsets.fill_null(0).to_numpy()
        return Stamps(values, local & mask(offsets.is_null()), unsure, doubt)

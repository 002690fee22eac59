"""What `Fit` and `Forecast` share: plain values that travel as a dict or as JSON."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Self

import numpy as np

from livefit.errors import BadRequest
from livefit.values.floats import Floats
from livefit.values.times import MISSING, SECOND, to_times


@dataclass(frozen=True, repr=False)
class Frozen:
    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        result = object.__new__(cls)
        vars(result).update(values)  # a frozen dataclass's __init__ takes longer than the query
        return result

    @classmethod
    def adopting(cls, dicts: list[dict[str, Any]]) -> list[Self]:
        """Like `from_dict`, but the dicts are not copied, so nothing else may hold them."""
        results = [object.__new__(cls) for _ in dicts]
        for result, values in zip(results, dicts, strict=True):
            object.__setattr__(result, "__dict__", values)
        return results

    def to_dict(self) -> dict[str, Any]:
        kind: type = type(self)
        defaults = _defaults(kind)
        values = defaults | vars(self)
        if len(values) > len(defaults):  # a later daemon sent fields that are unknown here
            return {name: values[name] for name in defaults}
        return values

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json`, or a command's `--json`, wrote."""
        import json

        try:
            values = json.loads(text)
            return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})
        except (ValueError, TypeError) as error:
            raise BadRequest(f"this is not the JSON of a {cls.__name__.lower()}: {error}") from None

    def to_json(self) -> str:
        import json

        return json.dumps(self.to_dict(), allow_nan=False)


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    """Every field in order, with None for one that has no default."""
    return {field.name: getattr(kind, field.name, None) for field in fields(kind)}


def seconds_after(times: Any, origin: float) -> Floats:
    nanoseconds = np.asarray(to_times(times))
    whole, fraction = np.divmod(nanoseconds, SECOND)
    return np.where(nanoseconds == MISSING, np.nan, (whole - origin) + fraction / 1e9)


def unwrapped(values: Floats) -> Any:
    """A float for one value, and otherwise the array."""
    return float(values) if values.ndim == 0 else values

"""How a slope has moved: the fits of consecutive parts of a span."""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from livefit import Client, Fit, Refused
from livefit.results.coefficients import codes_of, periods_of
from livefit.values.floats import Floats
from livefitd.views.points import SLACK_SECONDS

_MOST_PARTS = 24
_SAMPLES_PER_TERM = 10
_PERIODS_PER_PART = 2
"""In less, a cycle can pass for a slope."""


def part_fits(client: Client, stream: str, fit: Fit, edges: Floats) -> list[Fit]:
    """Fits without powers of parts of about equal length, cut at `edges`. Empty if under two."""
    codes = codes_of(vars(fit))
    count = min(fit.n // (_SAMPLES_PER_TERM * (1 + len(codes))), _MOST_PARTS)
    if period := max(periods_of(vars(fit)), default=0):
        count = min(count, int(((fit.end or 0) - (fit.start or 0)) / (_PERIODS_PER_PART * period)))
    if count < 2 or fit.end is None or not len(edges):
        return []
    wanted = np.linspace(edges[0], edges[-1], count, endpoint=False)
    cuts = np.unique(edges[np.searchsorted(edges, wanted)]).tolist()
    parts = []
    for start, end in pairwise([*cuts, fit.end + SLACK_SECONDS]):
        with suppress(Refused):  # rows were folded into a bucket across this cut meanwhile
            parts.append(client.fit(stream, start=start, end=end, degree=1))
    parts = [part for part in parts if part.model]
    return parts if len(parts) > 1 else []

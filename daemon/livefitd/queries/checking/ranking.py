"""The order of `check`'s table: worst first, then by the time left, then by name."""

from itertools import chain
from typing import Any

import numpy as np

from livefit.values.floats import Floats
from livefitd.queries.checking.findings import STATES
from livefitd.queries.columns import Labelled, WireColumn


def urgency(remaining: Floats) -> Floats:
    return np.where(remaining == 0, -np.inf, remaining)  # reached comes before overdue


def joined(tables: list[dict[str, WireColumn]], limit: int) -> dict[str, WireColumn]:
    """Tables of different streams as one."""
    cells = {name: [*chain(*(_cells(table[name]) for table in tables))] for name in tables[0]}
    states, remaining = list(map(STATES.index, cells["state"])), np.array(cells["remaining"])
    order = np.lexsort([np.array(cells["stream"]), urgency(remaining), np.array(states)])[:limit]
    columns: dict[str, WireColumn] = {}
    for name, first in tables[0].items():
        ranked = [cells[name][at] for at in order.tolist()]
        columns[name] = np.array(ranked, first.dtype) if isinstance(first, np.ndarray) else ranked
    return columns


def _cells(column: WireColumn) -> Any:
    if isinstance(column, Labelled):
        return np.array(column.labels, object)[column.codes]
    return column

"""The client of livefit, a daemon that keeps least-squares fits of sensor streams up to date."""

import sys

from livefit.async_client import AsyncClient
from livefit.client import Client
from livefit.delivery.ledger import Receipt
from livefit.errors import BadRequest, Denied, Error, Refused, Timeout, UnknownStream
from livefit.results.crossing import Crossing
from livefit.results.fit import Fit
from livefit.results.forecast import Forecast
from livefit.results.score import Score
from livefit.results.table import Table

# Pickles from 0.1.0 name the modules that these classes were in then.
for _old, _moved in {"crossing": Crossing, "fit": Fit, "session": Receipt, "table": Table}.items():
    sys.modules[f"livefit.{_old}"] = sys.modules[_moved.__module__]

__version__ = "0.1.0"
__all__ = [
    "AsyncClient",
    "BadRequest",
    "Client",
    "Crossing",
    "Denied",
    "Error",
    "Fit",
    "Forecast",
    "Receipt",
    "Refused",
    "Score",
    "Table",
    "Timeout",
    "UnknownStream",
]

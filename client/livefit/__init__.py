"""The client of livefit, a daemon that keeps least-squares fits of sensor streams up to date."""

from livefit.async_client import AsyncClient
from livefit.client import Client
from livefit.delivery.session import Receipt
from livefit.errors import BadRequest, Denied, Error, Refused, Timeout, UnknownStream
from livefit.results.crossing import Crossing
from livefit.results.fit import Fit
from livefit.results.table import Table

__version__ = "0.1.0"
__all__ = [
    "AsyncClient",
    "BadRequest",
    "Client",
    "Crossing",
    "Denied",
    "Error",
    "Fit",
    "Receipt",
    "Refused",
    "Table",
    "Timeout",
    "UnknownStream",
]

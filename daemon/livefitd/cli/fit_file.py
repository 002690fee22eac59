"""Reads the fit that `livefit fit --json` saved."""

import json
import os
from pathlib import Path

import msgspec

from livefit import BadRequest, Fit
from livefit.errors import shown

_LARGEST_BYTES = 16 << 20
"""Far more than any fit, so that a file of data is refused without being read."""


def read_fit(path: str | os.PathLike[str]) -> Fit:
    """A fit that can predict. Fields that a `Fit` lacks are ignored."""

    def refusal(cause: str) -> BadRequest:
        advice = "`livefit fit STREAM --json > FILE` saves one"
        return BadRequest(f"{shown(os.fspath(path))} holds no usable fit: {cause}. {advice}")

    with Path(path).open("rb") as file:
        data = file.read(_LARGEST_BYTES + 1)
    if not data.strip() or len(data) > _LARGEST_BYTES:
        raise refusal("it is far too large" if data.strip() else "it is empty")
    try:
        values = json.loads(data)  # which takes UTF-16 and byte-order marks, as PowerShell writes
    except (ValueError, RecursionError) as error:
        raise refusal(f"it is not JSON ({error})") from None
    if isinstance(values, list):
        raise refusal("it is a list, such as the table of a pattern")
    if not isinstance(values, dict) or "coef" not in values:
        raise refusal("it is the JSON of something else")
    try:
        fit = msgspec.convert(values, Fit, strict=False)  # some tools write 50 as 50.0
    except msgspec.ValidationError as error:
        raise refusal(str(error)) from None
    if fit.model is None:
        raise refusal(f"its status is {fit.status}, with n = {fit.n:,}")
    if not fit.can_predict():
        raise refusal("its `model` is damaged, or does not suit its other fields")
    return fit

"""A client's key file, as `livefit keygen` writes it."""

import os
import re
from typing import NamedTuple

from livefit.errors import BadRequest

KeyPath = str | os.PathLike[str]


class ClientKey(NamedTuple):
    public: bytes
    secret: bytes
    server: bytes


def read_fields(path: KeyPath, *names: str) -> list[str]:
    """The named text fields of a key file. All but `role` are CURVE keys in Z85."""
    import tomllib  # most clients have no key, and importing the client must stay quick

    try:
        with open(path, "rb") as file:
            fields = tomllib.load(file)
    except (OSError, ValueError) as error:
        raise BadRequest(f"cannot read the key file {os.fspath(path)!r}: {error}") from None
    for name in names:
        form = "read|write|admin" if name == "role" else r"[\w.\-:+=^!/*?&<>()\[\]{}@%$#]{40}"
        if not re.fullmatch(form, str(fields.get(name)), re.ASCII):
            raise BadRequest(f"the key file {os.fspath(path)!r} has no valid {name!r}")
    return [fields[name] for name in names]


def read_client_key(path: KeyPath) -> ClientKey:
    return ClientKey(*(field.encode() for field in read_fields(path, *ClientKey._fields)))

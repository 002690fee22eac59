"""The daemon's CURVE keys: `server.key`, and one `NAME.client` for each client that may connect."""

import logging
import os
import re
from pathlib import Path

import zmq

from livefit.delivery.keyfile import read_fields
from livefit.errors import BadRequest, Error, Refused
from livefitd.server.roles import REVOKED, ROLES, Caller

log = logging.getLogger("livefitd")

_SERVER_FILE = "server.key"


class Keys:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.secret = read_fields(directory / _SERVER_FILE, "secret")[0].encode()
        self._callers: dict[str, Caller] = {}
        self.reload()

    def reload(self) -> None:
        """A file that cannot be read admits nobody, and does not keep an old key alive."""
        callers = {}
        for path in sorted(self.directory.glob("*.client")):
            try:
                public, role = read_fields(path, "public", "role")
                callers[public] = Caller(public, ROLES.index(role))
            except Error as error:
                log.error("%s; that client is not admitted", error)
        self._callers = callers
        log.info("%d client keys are admitted", len(callers))

    def caller(self, public: str) -> Caller:
        return self._callers.get(public) or Caller(public, REVOKED)


def generate(directory: Path, name: str, role: str, output: Path) -> None:
    """Admit a new client, and write its key to `output`. The first call makes the server's key."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise BadRequest("a key's name may hold letters, digits, '_', '.' and '-'")
    admission, server_file = directory / f"{name}.client", directory / _SERVER_FILE
    for path in (admission, output):
        if path.exists() or path.resolve() == server_file.resolve():
            raise Refused(f"{path} already exists; remove it, or choose another name")
    directory.mkdir(0o700, parents=True, exist_ok=True)
    if not server_file.exists():
        _write(server_file, **_new_pair())
    pair = _new_pair()
    _write(output, **pair, server=read_fields(server_file, "public")[0])
    _write(admission, public=pair["public"], role=role)


def _new_pair() -> dict[str, str]:
    public, secret = zmq.curve_keypair()
    return {"public": public.decode(), "secret": secret.decode()}


def _write(path: Path, **fields: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.writelines(f'{name} = "{value}"\n' for name, value in fields.items())

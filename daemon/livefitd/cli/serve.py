"""The commands that work on the daemon's own machine: serve, keygen and backup."""

import logging
from pathlib import Path
from typing import Any

import click

import livefit
from livefitd.cli.common import CONNECT_SECONDS, connection_options, json_option, report

_PATH = click.Path(path_type=Path)

_config_option = click.option(
    "--config",
    envvar="LIVEFIT_CONFIG",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file [LIVEFIT_CONFIG].",
)
_data_dir_option = click.option(
    "--data-dir", type=_PATH, help="Where the data live [LIVEFIT_DATA_DIR]."
)
_keys_option = click.option(
    "--keys", type=_PATH, help="The daemon's directory of keys [LIVEFIT_KEYS]."
)


@click.command()
@click.option("--endpoint", help="Where to listen [LIVEFIT_ENDPOINT, tcp://127.0.0.1:7470].")
@_data_dir_option
@_config_option
@_keys_option
@click.option(
    "--memory-limit", metavar="SIZE", help="For all streams, such as 2GB [half of RAM or cgroup]."
)
@click.option(
    "--force", is_flag=True, help="Apply the file's settings even if they discard detail."
)
def serve(config: Path | None, force: bool, **flags: Any) -> None:
    """Run the daemon."""
    from livefitd.server.config import load_config
    from livefitd.server.daemon import run_daemon

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    logging.getLogger("livefitd").setLevel(logging.INFO)
    run_daemon(load_config(config, **flags), force)


@click.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["read", "write", "admin"]),
    required=True,
    help="What the key may do.",
)
@_keys_option
@_config_option
@click.option("-o", "--output", type=_PATH, help="The client's key file [NAME.key].")
@json_option
def keygen(
    name: str, role: str, keys: Path | None, config: Path | None, output: Path | None, as_json: bool
) -> None:
    """Make a key for the client NAME, and admit it to the daemon."""
    from livefitd.server.config import load_config
    from livefitd.server.keys import generate

    directory, output = load_config(config, keys=keys).keys, output or Path(f"{name}.key")
    if directory is None:
        raise click.UsageError("say where the daemon's keys go, such as --keys keys")
    generate(directory, name, role, output)
    text = (
        f"Give {output} to the client, which uses it with --key, LIVEFIT_KEY or Client(key=...).\n"
        f"Run `livefit serve --keys {directory}`, or send a running daemon SIGHUP.\n"
        f"To revoke the key, remove {directory / name}.client and send SIGHUP."
    )
    report(as_json, {"key": str(output), "keys": str(directory), "role": role}, lambda: text)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_data_dir_option
@connection_options
@json_option
def backup(
    file: Path,
    data_dir: Path | None,
    endpoint: str | None,
    key: str | None,
    timeout: float,
    as_json: bool,
) -> None:
    """Copy the daemon's data to FILE, while it runs.

    Run it on the daemon's machine, as a user who can read the data. With --data-dir, no daemon is
    needed. To restore, put FILE into an empty data directory as livefit.db.
    """
    from livefitd.storage.backup import back_up
    from livefitd.storage.directory import DATABASE, explained

    if data_dir is None:
        with livefit.Client(endpoint, timeout=timeout, key=key) as client:
            client.connect(CONNECT_SECONDS)
            data_dir = Path(client.status()["data_dir"])
    with explained(f"cannot read the data directory {data_dir}"):
        found = (data_dir / DATABASE).exists()
    if not found:
        raise click.ClickException(f"there is no {DATABASE} in {data_dir} on this machine")
    if file.resolve().parent == data_dir.resolve() and file.name.startswith("livefit."):
        raise click.UsageError("FILE cannot be one of the daemon's own files")
    back_up(data_dir / DATABASE, file)
    size = file.stat().st_size
    report(as_json, {"file": str(file), "bytes": size}, lambda: f"wrote {size:,} bytes to {file}")

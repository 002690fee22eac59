"""The command that tells of each change of state."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import click
import platformdirs

import livefit
from livefit.values.names import check_text
from livefit.values.times import SECOND, to_duration
from livefitd.alerts.delivery import Undelivered
from livefitd.alerts.notifier import notify
from livefitd.alerts.policy import UNKNOWN
from livefitd.alerts.wording import Message
from livefitd.cli.common import TimeType, connection_options
from livefitd.views.stopping import until_stopped

if TYPE_CHECKING:
    from livefitd.alerts.services import Service

URLS_VARIABLE = "LIVEFIT_ALERT_URLS"
_TRIAL = Message("livefit: a test", "This is a test of livefit alert.", UNKNOWN)


# A short timeout tells of an absence soon. click would quote extra words, which may be URLs.
@click.command(context_settings={"default_map": {"timeout": 10}, "allow_extra_args": True})
@click.argument("pattern", default="*")
@click.option("--to", multiple=True, metavar="URL", help=f"Repeatable [{URLS_VARIABLE}].")
@click.option("--to-file", multiple=True, metavar="FILE", help="URLs, one a line. Repeatable.")
@click.option("--every", default="5s", type=TimeType(), metavar="DURATION", help="Look [5s].")
@click.option(
    "--hold",
    type=TimeType(),
    metavar="DURATION",
    help="How long a narrow recovery must last before it is told [30m, and six readings].",
)
@click.option(
    "--state-dir",
    envvar="LIVEFIT_STATE_DIR",
    type=click.Path(path_type=Path),
    default=lambda: platformdirs.user_state_path("livefit"),
    help="Remembers what was told [LIVEFIT_STATE_DIR, ~/.local/state/livefit].",
)
@click.option("--test", is_flag=True, help="Send a trial message to each URL, and exit.")
@connection_options
def alert(
    pattern: str,
    to: tuple[str, ...],
    to_file: tuple[str, ...],
    every: str | float,
    hold: str | float | None,
    state_dir: Path,
    test: bool,
    endpoint: str | None,
    key: str | None,
    timeout: float,
) -> None:
    """Tell of each change in what `livefit check` finds.

    It prints a line of JSON, and sends a message to each Apprise URL, such as ntfys://TOPIC,
    mailtos://USER:PASSWORD@HOST or json://HOST/PATH.
    """
    if click.get_current_context().args or ("://" in pattern and "*" not in pattern):
        raise click.UsageError("give one pattern, in quotes, and --to before each URL")
    check_text(pattern, "the pattern")
    every_seconds = to_duration(every, "--every") / SECOND
    hold_seconds = None if hold is None else to_duration(hold, "--hold") / SECOND
    urls = [*to, *(url for path in to_file for url in _urls_in(path))]
    urls = urls or os.environ.get(URLS_VARIABLE, "").split()
    if test:
        return _try_out(list(_services(urls).values()))
    with until_stopped(), livefit.Client(endpoint, timeout=timeout, key=key) as client:
        notify(client, pattern, _services(urls), state_dir, every_seconds, hold_seconds)


def _urls_in(path: str) -> list[str]:
    name = "--to-file" if "://" in path else path
    try:
        lines = map(str.strip, Path(path).read_text("utf-8-sig").splitlines())
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise livefit.BadRequest(f"cannot read {name}: {cause}") from None
    if not (urls := [line for line in lines if line and not line.startswith("#")]):
        raise livefit.BadRequest(f"{name} holds no URL")
    return urls


def _services(urls: list[str]) -> "dict[str, Service]":
    if not urls:
        return {}
    from livefitd.alerts.services import Service

    for handler in logging.getLogger().handlers:  # libraries such as urllib3 log URLs
        handler.addFilter(lambda record: record.name.startswith("livefit"))
    return {url: Service(url, urls.index(url) + 1) for url in urls}


def _try_out(services: "list[Service]") -> None:
    if not services:
        raise click.UsageError(f"--test needs --to, --to-file or {URLS_VARIABLE}")
    failures = []
    with ThreadPoolExecutor(len(services)) as pool:
        for service, trial in [(each, pool.submit(each.tell, _TRIAL)) for each in services]:
            try:
                trial.result()
                click.echo(f"{service.name} took the test message", err=True)
            except Undelivered as error:
                failures.append(f"cannot send to {service.name}: {error}")
    if failures:
        raise click.ClickException("\n".join(failures))

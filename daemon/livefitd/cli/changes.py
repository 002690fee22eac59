"""The commands that change streams, and export."""

import dataclasses
import sys
from pathlib import Path
from typing import Any, BinaryIO

import click

from livefit import Client
from livefit.delivery.adding import ABSENT
from livefit.errors import shown
from livefit.results.display import counted
from livefitd.cli.common import TimeType, edge_options, json_option, report, with_client
from livefitd.cli.settings import UNSET, limit_options, number, setting_options, settings_from
from livefitd.engine.settings import Settings
from livefitd.streams.stream_limits import NO_LIMITS

_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}
_ANY_TEXT = "…"
"""In place of a pattern's stars, it makes a name that no narrower pattern is likely to match."""


@click.command(context_settings=_NEGATIVE_NUMBERS)
@click.argument("stream")
@click.argument("values", nargs=-1, required=True, metavar="[X]... Y")
@click.option("--weight", type=float, help="Multiplies the squared residual.")
@click.option("--time", type=TimeType(), help="ISO 8601 or Unix seconds [now].")
@json_option
@with_client
def add(
    client: Client, stream: str, values: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Add one sample.

    \b
    livefit add oven 1.0 2.1           x and y
    livefit add tank 73.5              y alone: a trend against time
    livefit add co raw=1360 rh=48 2.6  named inputs, then y
    """
    *inputs, y = values
    x: Any = [number(text.rpartition("=")[2]) for text in inputs]
    if any("=" in text for text in inputs):
        x = dict(zip((text.rpartition("=")[0] for text in inputs), x, strict=True))
    elif len(x) < 2:
        x = x[0] if x else ABSENT
    client.add(stream, x, number(y), **options)
    receipt = client.flush()
    text = f"added {receipt.added}, skipped {receipt.skipped}"
    report(as_json, dataclasses.asdict(receipt), lambda: text)
    if receipt.skipped:
        raise SystemExit(1)


@click.command()
@click.argument("pattern")
@setting_options
@click.option("--tz", metavar="ZONE", help="Of `weekend`, and of dates in spans [UTC].")
@limit_options
@click.option("--force", is_flag=True, help="Even if it discards detail.")
@json_option
@with_client
def configure(client: Client, pattern: str, force: bool, as_json: bool, **given: Any) -> None:
    """Store settings for matching streams, present and future.

    The value `none` unsets one. With no setting, shows those of the stream PATTERN.
    """
    if not (settings := settings_from(given)):
        current = client.settings(pattern)
        lines = (f"{name}: {UNSET if value is None else value}" for name, value in current.items())
        report(as_json, current, lambda: "\n".join(lines))
        return
    changed = client.configure(pattern, force=force, **settings)
    text = f"stored; {counted(changed, 'present stream')} changed"
    report(
        as_json,
        {"changed": changed},
        lambda: "\n".join([text, *_inherited(client, pattern, settings)]),
    )


def _inherited(client: Client, pattern: str, settings: dict[str, Any]) -> list[str]:
    """A line for each setting that was unset, but is not back at its default."""
    if not (unset := [name for name, value in settings.items() if value is None]):
        return []
    present = client.settings(pattern.replace("*", _ANY_TEXT))
    defaults = Settings().to_wire() | NO_LIMITS.to_wire()
    return [
        f"{name} is still {present[name]}, from a wider pattern or the daemon's file: `{UNSET}` "
        f"removes only what {shown(pattern)} itself was given. Unset it there, or give "
        "another value here"
        for name in unset
        if present[name] != defaults[name]
    ]


@click.command()
@click.argument("stream")
@edge_options
@json_option
@with_client
def delete(client: Client, stream: str, as_json: bool, **span: Any) -> None:
    """Remove the samples in a span."""
    deleted = client.delete(stream, **span)
    report(as_json, {"deleted": deleted}, lambda: f"deleted {counted(deleted, 'sample')}")


@click.command()
@click.argument("pattern")
@json_option
@with_client
def drop(client: Client, pattern: str, as_json: bool) -> None:
    """Remove the matching streams."""
    dropped = client.drop(pattern)
    report(as_json, {"dropped": dropped}, lambda: f"dropped {counted(dropped, 'stream')}")


@click.command()
@click.argument("pattern", default="*")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[standard output]"
)
@json_option
@with_client
def export(client: Client, pattern: str, output: Path | None, as_json: bool) -> None:
    """Write the whole state of the matching streams, for `merge`."""
    from livefitd.storage.directory import created_atomically

    stdout = sys.stdout.buffer
    if output is None and (as_json or stdout.isatty()):
        raise click.UsageError("an export is binary: give -o FILE, or redirect the output")
    if not (count := len(client.streams(pattern))):
        raise click.ClickException(f"no stream matches {pattern!r}")
    data = client.export(pattern)
    if output is None:
        stdout.write(data)
        return
    with created_atomically(output) as draft:
        draft.write_bytes(data)
    text = f"wrote {counted(count, 'stream')} to {output}"
    report(as_json, {"streams": count, "bytes": len(data)}, lambda: text)


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--replace", is_flag=True, help="Swap what an earlier export of the same source brought."
)
@click.option("--force", is_flag=True, help="With --replace: even if what is here is newer.")
@click.option("--once", metavar="KEY", help="Do nothing if this was already merged under KEY.")
@json_option
@with_client
def merge(client: Client, file: BinaryIO, as_json: bool, **options: Any) -> None:
    """Add the streams in an export. FILE may be - for standard input."""
    merged = client.merge(file.read(), **options)
    report(as_json, {"merged": merged}, lambda: f"merged {counted(merged, 'stream')}")

"""The entry point. A command's module is loaded only when it is used."""

import logging
from importlib import import_module
from typing import Any

import click

import livefit
from livefit.results.display import printable
from livefitd import feeds
from livefitd.cli.ways import commands_for

_MODULE_OF = {
    "demo": "demo",
    "serve": "serve",
    "feed": "feeding.feed",
    "predict": "feeding.predict",
    "add": "changes",
    "fit": "fits",
    "forecast": "forecast",
    "relate": "fits",
    "score": "drift",
    "rolling": "drift",
    "breaks": "drift",
    "watch": "watch",
    "plot": "plot",
    "check": "check",
    "alert": "alert",
    "web": "web",
    "streams": "listings",
    "samples": "listings",
    "status": "listings",
    "configure": "changes",
    "delete": "changes",
    "drop": "changes",
    "export": "changes",
    "merge": "changes",
    "keygen": "serve",
    "backup": "serve",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        module = import_module(f"livefitd.cli.{_MODULE_OF[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta["words"] = list(args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except EOFError as error:  # click would take it for Ctrl-D, and say only "Aborted!"
            raise click.ClickException(f"a file ended too early: {printable(str(error))}") from None
        except RuntimeWarning as warning:
            if not str(warning).startswith(feeds.POLARS_CPU_WARNING):
                raise
            raise click.ClickException(feeds.POLARS_CPU_ADVICE) from None
        except (livefit.Error, OSError) as error:
            kind = (
                click.UsageError if isinstance(error, livefit.BadRequest) else click.ClickException
            )
            lines = str(error).split("\n") + self._ways_out(ctx, getattr(error, "ways", ()))
            raise kind("\n".join(map(printable, lines))) from None

    def _ways_out(self, ctx: click.Context, ways: Any) -> list[str]:
        words = ctx.meta["words"]
        command = self.get_command(ctx, words[0])
        found = [f"  {line}" for line in commands_for(ways, command, words)] if command else []
        return ["Try:", *found] if found else []


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(livefit.__version__, prog_name="livefit")
def main() -> None:
    """Exact, live least-squares fits of sensor streams. Try `livefit demo`."""
    logging.basicConfig(format="%(message)s")

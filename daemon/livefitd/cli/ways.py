"""Turns the advice of a refusal into commands that can be pasted."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import click

_CONNECTION = ("endpoint", "key")


def commands_for(
    ways: Sequence[dict[str, Any]], command: click.Command, words: list[str]
) -> Iterator[str]:
    """`words` are the refused command's name and arguments."""
    options = {each.name: each for each in command.params if isinstance(each, click.Option)}
    given = list(_grouped(words, options))
    connection = [word for name, some in given if name in _CONNECTION for word in some]
    for way in ways:
        if settings := way.get("configure"):
            name = ["--", way["stream"]] if way["stream"].startswith("-") else [way["stream"]]
            flags = [f"--{setting}={value}" for setting, value in settings.items()]
            configure = shlex.join(["livefit", "configure", *flags, *connection, *name])
            yield f"{configure}  # for later samples, or for these if you drop and feed them again"
            continue
        changed = {name: value for name, value in way["ask"].items() if value is not None}
        if changed.keys() <= options.keys():
            flags = [
                options[name].opts[0] + f"={value}" * (value is not True)
                for name, value in changed.items()
            ]
            kept = [word for name, some in given if name not in way["ask"] for word in some]
            end = kept.index("--") if "--" in kept else len(kept)
            yield shlex.join(["livefit", *kept[:end], *flags, *kept[end:]])


def _grouped(
    words: list[str], options: dict[Any, click.Option]
) -> Iterator[tuple[str | None, list[str]]]:
    """Each option's name and words. An argument has no name."""
    by_flag = {flag: option for option in options.values() for flag in option.opts}
    while words and words[0] != "--":
        flag, equals, _ = words[0].partition("=")
        option = by_flag.get(flag)
        size = 2 if option and not option.is_flag and not equals else 1
        yield option.name if option else None, words[:size]
        words = words[size:]
    yield None, words

"""The code in docs/pipelines.md, for the tests that run it."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "pipelines.md"


def blocks(heading, language):
    """The fenced blocks of one section."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.M | re.S)

"""How rows become samples: the options that all sources share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from livefit.errors import BadRequest, shown
from livefit.frames.template import NameTemplate
from livefit.values.names import checked_inputs
from livefitd.stats.rules import TIME, ColumnRule, column_rules, parse_missing

TOPIC = "{topic}"
"""The column that holds a message's topic. The braces keep it apart from the message's fields."""
BARE = "value"
"""The column of a message that is only a number."""
STAMP = "time"
"""The column of line protocol's timestamp."""
SERIES = "series"
"""With no mapping, each row is one numeric field. This column names it, and `BARE` is its value."""
FORMATS = ("csv", "tsv", "pairs", "jsonl", "json", "influx", "parquet", "xlsx")
TIME_UNITS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1, "excel": 86_400 * 10**9}

TOPIC_LEVEL = re.compile(r"topic(?:\[(-?\d{1,4})\])?")


@dataclass(frozen=True)
class Mapping:
    stream: str = f"{{{SERIES}}}"
    y: tuple[str, ...] = (BARE,)
    x: tuple[str, ...] = ()
    renamed: dict[str, str] = field(default_factory=dict)
    """The input of each column of `x` that does not give its own name."""
    time: tuple[str, ...] = ()
    weight: str | None = None
    missing: tuple[str, ...] = ()
    """Each is V or COL=V."""
    valid: dict[str, list[float]] = field(default_factory=dict)
    tz: str | None = None
    time_format: str | None = None
    time_unit: str | None = None
    decimal: str | None = None
    names: tuple[str, ...] = ()
    separator: str | None = None
    encoding: str | None = None
    format: str | None = None
    records: str | None = None
    """The dotted path of the list of records in a JSON document."""
    sheet: str | None = None
    step: str | None = None
    """The time from row to row, where rows have none."""
    is_automatic: bool = False
    """Whether the user named no stream and no columns; see `SERIES`."""
    has_topics: bool = False
    whole: bool = False
    """Whether readers also keep each row whole, to be passed on. `y` may then be empty."""

    def __post_init__(self) -> None:
        if self.x:
            checked_inputs(tuple(map(self.input_of, self.x)))
        if len(set(self.y)) < len(self.y):
            raise BadRequest("--y names the same column twice")
        if len(self.y) > 1 and not self.template.has_y:
            raise BadRequest("with several --y, --stream must hold {y}, as in 'room/{y}'")
        if not all(column.strip() and column != "@0" for column in self.columns):
            raise BadRequest("a column is a name, a dotted path or a position from @1 on")
        if self.step and self.time:
            raise BadRequest("--step is for rows with no time; give it or --time, not both")
        has_stamps = self.is_automatic or self.format == "influx"
        if not self.time and (self.time_format or (self.time_unit and not has_stamps)):
            raise BadRequest("--time-format and --time-unit need --time")
        if self.time_format and self.time_unit:
            raise BadRequest("give --time-format or --time-unit, not both")
        _ = self.rules  # checks their names

    @cached_property
    def template(self) -> NameTemplate:
        return NameTemplate(self.stream)

    def input_of(self, column: str) -> str:
        return self.renamed.get(column, column)

    @cached_property
    def inputs(self) -> dict[str, str]:
        """The column of each input."""
        return {self.input_of(column): column for column in self.x}

    def used_by(self, *outputs: str) -> tuple[str, ...]:
        """The numeric columns that make the samples of these outputs."""
        return tuple(dict.fromkeys([*self.x, *outputs, *([self.weight] if self.weight else [])]))

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return self.used_by(*self.y)

    @cached_property
    def telltales(self) -> tuple[str, ...]:
        """The columns whose values tell a row from other text. Rows to be predicted may lack y."""
        return (self.x or self.time) if self.whole else self.y

    @cached_property
    def bare(self) -> str:
        """The column that a bare number fills. In a row to be predicted, it is the one input."""
        return self.x[0] if self.whole and len(self.x) == 1 and BARE not in self.y else BARE

    @property
    def rules(self) -> dict[str, ColumnRule]:
        """--missing and --valid, for each numeric column."""
        return self._all_rules[0]

    @property
    def time_rule(self) -> ColumnRule:
        """The same for the time, in Unix seconds."""
        return self._all_rules[1]

    @cached_property
    def _all_rules(self) -> tuple[dict[str, ColumnRule], ColumnRule]:
        columns = {name: column for name, column in self.inputs.items() if name not in self.numeric}
        missing = parse_missing(self.missing)
        rules, unknown = column_rules(
            self.numeric,
            self.y,
            missing,
            self.valid,
            lambda name: _any_case(columns.get(name, name)),
        )
        times = {TIME, *map(_any_case, self.time)}
        if strangers := [name for name in unknown if _any_case(name) not in times]:
            raise BadRequest(
                f"{shown(strangers[0])} in --valid or --missing is not an --x, --y or --weight, "
                "nor the time"
            )
        ranges = [self.valid[name] for name in unknown if name in self.valid]
        markers = tuple(marker for name in unknown for marker in missing.get(name, ()))
        return rules, ColumnRule(markers, *(ranges[-1] if ranges else ()))

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The columns that the stream's name is made from."""
        return tuple(dict.fromkeys(map(self.key_column, self.template.keys)))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.time, *self.keys, *self.numeric]))

    def advice_for(self, absent: Sequence[str]) -> str | None:
        """What to do if rows to be predicted lack these columns."""
        if not self.whole:
            return None
        if not (self.time == (STAMP,) and STAMP in absent):
            name = next((each for each in absent if each in self.x), None)
            return name and f"If the input has another name here, give --x {name}=COLUMN"
        now = ", or give --time now for live readings" if self.x else ""
        return f"The fit depends on the time: name its column with --time{now}"

    def key_column(self, key: str) -> str:
        return TOPIC if self.has_topics and TOPIC_LEVEL.fullmatch(key) else key


def _any_case(name: str) -> str:
    return name.strip().casefold()


def position(column: str) -> int | None:
    """The index that a column such as @3 stands for."""
    return int(column[1:]) - 1 if re.fullmatch(r"@[0-9]{1,6}", column) else None

"""Reads a term's text into its code: a flat list of steps, in postfix order. Nothing is executed.

A step is a number, an operation's name, or an input's name after a backtick.
"""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from livefit.errors import BadRequest, Error, Refused, over_limit, shown
from livefit.values import limits
from livefit.values.names import Inputs, check_text, inputs_text
from livefit.values.times import to_duration

Code = tuple[str | float, ...]

TIME: Code = ("time",)
FUNCTIONS = {
    **dict.fromkeys(("log", "log10", "exp", "sqrt", "abs", "sin", "cos"), 1),
    **dict.fromkeys(("above", "below"), 2),
}
"""How many arguments each takes."""

_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
      | (?P<name>[^\W\d]\w* | `[^`]+`)
      | (?P<text>'[^']*' | "[^"]*")
      | \*\* | [<>=!]= | [-+*/<>(),\ ]""",
    re.VERBOSE,
)
_HINTS = {"^": "a power is written **", "=": "equality is written =="}


class Term(NamedTuple):
    name: str
    code: Code


class Formula(NamedTuple):
    """The settings that say what is fitted against what. With no terms, the inputs are."""

    terms: tuple[str, ...] = ()
    target: str = "y"
    tz: str = "UTC"

    def __str__(self) -> str:
        zone = f" in {self.tz}" if self.tz != "UTC" else ""
        return f"{self.target} on {', '.join(map(shown, self.terms)) or 'its inputs'}{zone}"


def input_code(name: str) -> Code:
    return (f"`{name}",)


def inputs_in(code: Code) -> list[str]:
    return [step[1:] for step in code if isinstance(step, str) and step.startswith("`")]


def uses_time(code: Code) -> bool:
    return any(step in ("time", "weekend", "sine", "cosine") for step in code)


def checked_terms(given: object) -> tuple[str, ...]:
    """The texts of one or more terms that are within the grammar."""
    texts = (given,) if isinstance(given, str) else given
    if not isinstance(texts, list | tuple):
        raise BadRequest(f"terms must be a list of texts, not {shown(given)}")
    if not texts:
        raise BadRequest("terms cannot be empty; None fits the inputs as they are")
    read_terms(texts)
    return tuple(texts)


def read_terms(texts: Sequence[str], inputs: Inputs | None = None) -> tuple[Term, ...]:
    """A cycle gives several terms. With no `inputs`, any name passes for one."""
    terms: list[Term] = []
    for text in texts:
        terms += _Reader(check_text(text, "a term"), inputs).terms()
        if len(terms) > limits.TERMS:
            raise over_limit("the number of terms", limits.TERMS)
    first_names: dict[Code, str] = {}
    for name, code in terms:
        if code in first_names:
            raise BadRequest(f"the term {shown(name)} repeats {shown(first_names[code])}")
        first_names[code] = name
    return tuple(terms)


class _Reader:
    def __init__(self, text: str, inputs: Inputs | None) -> None:
        self._text, self._inputs = text, inputs
        self._indent = len(text) - len(text.lstrip(" "))

    def terms(self) -> list[Term]:
        try:
            root = ast.parse(self._skeleton(), mode="eval").body
        except SyntaxError as error:
            at = self._indent + error.offset - 1 if error.offset else len(self._text)
            raise self._fault(at, "a value, an operator or a bracket is missing here") from None
        if isinstance(root, ast.Call) and self._source(root.func) == "cycle":
            return self._cycle(root)
        code = self._code(root, 1)
        if not inputs_in(code) and not uses_time(code):
            raise self._fault(0, "it holds no input, and the intercept is fitted anyway")
        return [Term(self._text, code)]

    def _skeleton(self) -> str:
        """The text with each name, number and quotation blanked, so Python sees only its shape."""
        text, pieces, at = self._text, list[str](), 0
        while at < len(text):
            if not (token := _TOKEN.match(text, at)):
                hint = _HINTS.get(text[at], "an input with an unusual name goes in backticks")
                if text[:at].replace(" ", "") == "cycle(":
                    hint = "a period goes in quotes, as in cycle('1d')"
                raise self._fault(at, f"a term cannot go on like this; {hint}")
            size, at = len(token[0]), token.end()
            blanks = {
                "number": "1" * size,
                "name": "_" * size,
                "text": "'" + " " * (size - 2) + "'",
            }
            if token.lastgroup and "".join(pieces).rstrip().endswith(("1", "_", "'")):
                raise self._fault(token.start(), "an operator is missing here")
            pieces.append(blanks.get(token.lastgroup or "", token[0]))
        return "".join(pieces).lstrip(" ")

    def _source(self, node: ast.expr) -> str:
        return self._text[self._indent :][node.col_offset : node.end_col_offset]

    def _fault(self, place: int | ast.expr, why: str, kind: type[Error] = BadRequest) -> Error:
        at = place if isinstance(place, int) else self._indent + place.col_offset
        where = f"at character {at + 1}" if at < len(self._text) else "at its end"
        code = "inputs" if kind is Refused else None
        return kind(f"the term {shown(self._text)}, {where}: {why}", code)

    def _code(self, node: ast.expr, depth: int) -> Code:
        if depth > limits.TERM_DEPTH:
            raise self._fault(node, f"it is nested deeper than the limit of {limits.TERM_DEPTH}")

        def inner(*nodes: ast.expr) -> Code:
            return tuple(step for each in nodes for step in self._code(each, depth + 1))

        match node:
            case ast.Constant(int()):
                return (self._number(node),)
            case ast.Name():
                return self._name(node)
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                return inner(operand) + (("negative",) if isinstance(sign, ast.USub) else ())
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return (*inner(left, right), _OPERATORS[type(operator)])
            case ast.Compare(left, operators, others):  # a < b < c is (a < b) * (b < c)
                code: Code = ()
                for a, test, b in zip([left, *others], operators, others, strict=False):
                    code += (*inner(a, b), _OPERATORS[type(test)], *["*"] * bool(code))
                return code
            case ast.Call(function, arguments, []):
                name = self._function(function, len(arguments))
                return (*inner(*arguments), name)
        raise self._fault(node, f"{shown(self._source(node))} is not part of a term's grammar")

    def _number(self, node: ast.expr) -> float:
        if (value := float(self._source(node))) > limits.LARGEST_TERM:
            raise self._fault(node, f"a number must be at most {limits.LARGEST_TERM:g}")
        return value

    def _name(self, node: ast.Name) -> Code:
        written, inputs = self._source(node), self._inputs
        name = written.strip("`")
        if written in ("time", "weekend") and name not in (inputs or ()):
            return (name,)
        if inputs is not None and name not in inputs:
            why = f"there is no input {shown(name)}; there are {inputs_text(inputs)}"
            raise self._fault(node, why, Refused)
        return input_code(name)

    def _function(self, node: ast.expr, arguments: int) -> str:
        if (name := self._source(node)) == "cycle":
            raise self._fault(node, "a cycle must be a term of its own")
        if name not in FUNCTIONS:
            known = ", ".join([*FUNCTIONS, "cycle"])
            raise self._fault(node, f"there is no function {shown(name)}; there are {known}")
        if arguments != FUNCTIONS[name]:
            form = "(x)" if FUNCTIONS[name] == 1 else "(x, k)"
            raise self._fault(node, f"it must be written {name}{form}")
        return name

    def _cycle(self, call: ast.Call) -> list[Term]:
        if call.keywords or not 1 <= len(call.args) <= 2:
            raise self._fault(call, "it must be written like cycle('1d', 2)")
        given, *rest = call.args
        pairs = self._source(rest[0]) if rest else "1"
        if not re.fullmatch("[0-9]+", pairs) or not 1 <= int(pairs) <= limits.TERMS // 2:
            raise self._fault(rest[0], f"a cycle has from 1 to {limits.TERMS // 2} pairs")
        if not isinstance(given, ast.Constant):
            raise self._fault(given, "the period must be a duration in quotes, such as '1d'")
        text = self._source(given)
        try:
            period = to_duration(text[1:-1] if text[0] in "'\"" else float(text), "the period")
        except BadRequest as error:
            raise self._fault(given, str(error)) from None
        return [
            Term(f"{self._text}.{wave[:3]}{harmonic}", (period, harmonic, wave))
            for harmonic in range(1, int(pairs) + 1)
            for wave in ("sine", "cosine")
        ]

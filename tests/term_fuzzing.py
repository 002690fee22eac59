"""Random terms, sound and mutilated. A sound one must equal what Python makes of the same text."""

import random
import warnings
from collections import Counter

import numpy as np

import livefit
from livefit.terms.evaluation import evaluate
from livefit.terms.grammar import read_terms

_INPUTS = {"x": np.array([-2.0, 0.0, 0.5, 3.0]), "µ": np.array([1.0, 2.0, -1.0, 4.0])}
_FUNCTIONS = {name: getattr(np, name) for name in ("log", "exp", "sqrt", "abs", "sin", "cos")}
_SCRAPS = [
    *"()[]{}`'\",.:;=<>!*/+-%@&|~^#\\ \n\t\0é²٣\ud800e_0",
    *("cycle(", "'1d'", "time", "weekend", "above(", " if ", " for ", "lambda", "1e", "0x1", "1j"),
]


def _sound(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(["x", "x", "µ", "(x + 2.5)", "(µ * 1e-1)"])
    a, b = _sound(rng, depth - 1), _sound(rng, depth - 1)
    operator = rng.choice(["+", " - ", "*", "/", "**"])
    forms = [
        f"{a}{operator}{b}",
        f"({a}{operator}{b})",
        f"-{a}",
        f"{rng.choice([*_FUNCTIONS])}({a})",
    ]
    return rng.choice(forms)


def fuzz_terms(count, seed):
    rng, outcomes, times = random.Random(seed), Counter(), np.arange(4) * 10**17
    for _ in range(count):
        text = sound = _sound(rng, 3)
        for _ in range(rng.choice([0, 1, 1, 3])):
            at = rng.randrange(len(text) + 1)
            text = (
                text[:at]
                + rng.choice(_SCRAPS) * rng.choice([1, 1, 40])
                + text[at + rng.randrange(3) :]
            )
        try:
            with warnings.catch_warnings(action="error"):
                codes = [term.code for term in read_terms([text], tuple(_INPUTS))]
                columns = list(evaluate(codes, _INPUTS, times, "Asia/Tokyo"))
        except livefit.Refused:
            assert text != sound
            outcomes["refused"] += 1
            continue
        assert all(column.shape == (4,) and column.dtype == float for column in columns), text
        if text == sound:
            with np.errstate(all="ignore"):
                expected = eval(text.replace("µ", "m"), _FUNCTIONS | _INPUTS | {"m": _INPUTS["µ"]})
            np.testing.assert_array_equal(columns[0], expected, text)
        outcomes["equal to Python" if text == sound else "accepted"] += 1
    return outcomes

import random
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import livefit
from livefit.terms.evaluation import evaluate
from livefit.terms.grammar import read_terms
from livefit.terms.zones import local_times
from term_fuzzing import fuzz_terms


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "character 1: there is no function '__import__'"),
        ("x.real", "character 2: a term cannot go on"),
        ("x[0]", "character 2"),
        ("x if x else 1", "character 3: an operator is missing"),
        ("lambda: 1", "character 7"),
        ("x^2", r"character 2: .*\*\*"),
        ("x // 2", "not part of"),
        ("cycle(1d)", "a period goes in quotes"),
        ("  log(x", "character 6"),
        ("x +", "at its end"),
        ("µ * 'a'", "character 5"),
        ("2x", "character 1"),
        ("log(x, 2)", r"written log\(x\)"),
        ("log(*x)", "character 5"),
        ("(x, 1)", "not part of"),
        ("x\n+1", "character 2"),
        ("1e999 * x", "at most"),
        ("2 * 3", "no input"),
        ("x * cycle('1d', 1)", "character 5: a cycle must be"),
        ("cycle('soon', 1)", "character 7: the period"),
        ("cycle('1d', 33)", "character 13"),
        ("-" * 40 + "x", "character 33: it is nested deeper"),
        ("(" * 250 + "x", "character"),
        ("x+" * 200 + "x", "over the limit of 256"),
        ("", "not empty"),
    ],
)
def test_what_is_outside_the_grammar_is_refused_with_its_place(text, message):
    with pytest.raises(livefit.Refused, match=message):
        read_terms([text])


def test_a_repeated_term_is_refused():
    with pytest.raises(livefit.BadRequest, match="repeats"):
        read_terms(["x*2", "(`x`) * 2.0"])


def test_a_huge_power_is_undefined_and_takes_no_time():
    [term] = read_terms(["x * 9**9**9**9"])
    assert np.isinf(next(evaluate([term.code], {"x": np.ones(2)}, np.zeros(2, int), "UTC"))).all()


def test_the_parser_survives_fuzzing():
    outcomes = fuzz_terms(5000, seed=0)
    assert min(outcomes["equal to Python"], outcomes["refused"]) > 500


@pytest.mark.parametrize("zone", ["America/St_Johns", "Australia/Lord_Howe", "Pacific/Apia"])
def test_local_times_agree_with_zoneinfo(zone):
    rng = random.Random(0)
    seconds = [
        rng.randrange(10**9, 14 * 10**8) // 900 * 900 - rng.choice([0, 1]) for _ in range(9000)
    ]
    offsets = [
        datetime.fromtimestamp(each, ZoneInfo(zone)).utcoffset().total_seconds() for each in seconds
    ]
    times = np.array(seconds) * 10**9
    assert ((local_times(times, zone) - times) / 1e9).tolist() == offsets
    assert len(Counter(offsets)) > 1

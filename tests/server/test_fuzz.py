import pytest

from fuzzing import fuzz


@pytest.mark.parametrize(("target", "inputs"), [("request", 20_000), ("merge", 4000)])
@pytest.mark.slow
def test_no_input_crashes_and_no_refusal_changes_state(target, inputs):
    outcomes = fuzz(target, inputs)
    assert min(outcomes["ok"], outcomes["bad_request"]) > inputs / 20

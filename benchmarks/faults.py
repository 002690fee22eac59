"""The kill trial and the fuzzers of the tests, at full length and under memory and time caps."""

import faulthandler
import logging
import resource
from collections import Counter

from fuzzing import fuzz
from harness import scratch_folder
from kill_trial import run_kill_trial
from line_fuzzing import fuzz_lines
from term_fuzzing import fuzz_terms

INPUTS, ROUND = 1_000_000, 10_000
ROUND_SECONDS, MEMORY_BYTES = 60, 3 << 30

if __name__ == "__main__":
    with scratch_folder() as folder:
        print(f"50 kills: all {run_kill_trial(folder, 50):,} samples counted exactly", flush=True)
    print(f"{INPUTS // 5:,} terms: {dict(fuzz_terms(INPUTS // 5, 1))}", flush=True)
    print(
        f"{INPUTS // 5:,} lines, sound and malformed: {fuzz_lines(INPUTS // 5, 1)}",
        flush=True,
    )
    logging.disable(logging.WARNING)  # every fresh core logs its first skips
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for target in ("request", "merge"):
        outcomes = Counter()
        for seed in range(INPUTS // ROUND):
            faulthandler.dump_traceback_later(ROUND_SECONDS, exit=True)
            outcomes += fuzz(target, ROUND, seed)
        print(
            f"{outcomes.total():,} inputs to the {target} decoder: {dict(outcomes.most_common())}",
            flush=True,
        )

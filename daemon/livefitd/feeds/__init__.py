"""Clients that bring samples in from files, brokers, sockets and Spark."""

import warnings

POLARS_CPU_WARNING = "Missing required CPU features"
POLARS_CPU_ADVICE = (
    "feed reads with Polars, whose installed build needs instructions that this CPU lacks, such "
    "as AVX2. Install its build for older CPUs: pip install 'polars[rtcompat]'"
)

# Polars checks the CPU against the runtime that it is about to load, but only warns, and then dies
# of an illegal instruction. As an error, the warning stops the import, and names the remedy.
warnings.filterwarnings("error", POLARS_CPU_WARNING, RuntimeWarning)

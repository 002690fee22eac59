"""Runs the benchmarks named on the command line, or all but the long ones. Run them alone.

`peers:fit` runs one function of a script.
"""

import os
import platform
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

USUAL = [
    "accuracy",
    "peers",
    "paths",
    "interfaces",
    "scale",
    "wear",
    "ranges",
    "solvers",
    "terms",
    "walk",
    "forecasts",
    "changes",
    "frames",
    "feed_csv",
    "listen",
    "predict",
    "views",
    "notifier",
]
LONG = ["soak", "faults"]
PACKAGES = "numpy numba pyzmq polars river statsmodels polars-online duckdb chdb"

if __name__ == "__main__":
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for package in PACKAGES.split():
        try:
            print(package, version(package))
        except PackageNotFoundError:
            print(package, "is not installed")
    for name, *parts in (choice.split(":") for choice in sys.argv[1:] or USUAL):
        if name not in USUAL + LONG:
            sys.exit(f"choose among {', '.join(USUAL + LONG)}")
        print(f"\n## {name}\n", flush=True)
        # The benchmarks share the tests' daemons, references and simulations.
        script, tests = Path(__file__).with_name(f"{name}.py"), Path(__file__).parents[1] / "tests"
        command = [sys.executable, script, *parts]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(tests)})

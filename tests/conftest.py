import os
from pathlib import Path

import pytest

import livefitd
from daemons import Daemon


def pytest_sessionstart(session):
    for name in [name for name in os.environ if name.startswith("LIVEFIT_")]:
        if name not in ("LIVEFIT_REFERENCE_DATA", "LIVEFIT_NO_SKIPS"):
            del os.environ[name]
    with livefitd.embedded():  # compiles once, before the workers would each do it
        pass


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("LIVEFIT_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skips are not allowed here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("shared")) as daemon:
        yield daemon


@pytest.fixture
def daemon(shared_daemon):
    """A `livefit serve` process with no streams. It is shared, so settings outlive a test."""
    with shared_daemon.client() as cleaner:
        cleaner.drop("*")
    return shared_daemon


@pytest.fixture
def client():
    """A client of a daemon of its own, in a thread. Commands reach it at `client.endpoint`."""
    with livefitd.embedded() as client:
        yield client


@pytest.fixture(scope="session")
def reference_data():
    if not (folder := os.environ.get("LIVEFIT_REFERENCE_DATA")):
        pytest.skip("LIVEFIT_REFERENCE_DATA does not name the folder of public reference data")
    return Path(folder)

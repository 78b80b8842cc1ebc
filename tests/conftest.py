"""What every folder of tests shares."""

import os
import signal

import pytest


@pytest.fixture(scope="session")
def missing_tool():
    """Call it with the reason why a test cannot run. CI installs every tool, so there it fails and does not skip."""
    return pytest.fail if os.environ.get("TILEWRIGHT_TEST_REQUIRE_TOOLS") == "1" else pytest.skip


def pytest_configure():
    # Many containers set this. It makes `print` write each word by itself, so the lines of processes that share a pipe
    # would mix. A test that needs it sets it.
    os.environ.pop("PYTHONUNBUFFERED", None)
    # A shell starts background jobs with Ctrl-C ignored, which the programs that tests interrupt would inherit.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)

"""What a test does when something outside the project is not there."""

import os

import pytest


def missing(reason):
    """Skips the test on a user's machine. CI must have everything, so there it fails."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)

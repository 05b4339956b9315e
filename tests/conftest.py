import signal

import pytest

# Gives the assertions in these helper modules pytest's detailed messages.
pytest.register_assert_rewrite("tests.app.answers", "tests.app.server", "tests.support")

# A run that was started in the background ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rewrite(tmp_path):
    from tests.support.harness import Rewriter

    return Rewriter(tmp_path)

import gc
import os
import signal

import psutil
import pytest

from tests.tiers import is_slow

_MOST_OPEN_FILES = 200

# A test must ask the compiler itself. Those of the cache turn it on.
os.environ["SHAPEWRIGHT_COMPILE_CACHE_BYTES"] = "0"

# Gives the assertions in these helper modules pytest's detailed messages.
pytest.register_assert_rewrite("tests.app.answers", "tests.app.server", "tests.support")

# A run that was started in the background ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item.nodeid):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def rewrite(tmp_path):
    from tests.support.harness import Rewriter

    yield Rewriter(tmp_path)
    # A job's process ends with its job. This one lives on, and each dead TFLite model holds a file until collected.
    if psutil.Process().num_fds() > _MOST_OPEN_FILES:
        gc.collect()

import pytest

# Gives the assertions in these helper modules pytest's detailed messages.
pytest.register_assert_rewrite("tests.app.answers", "tests.app.server", "tests.support")

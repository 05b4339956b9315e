import pytest

# Gives the assertions in these helper modules pytest's detailed messages.
pytest.register_assert_rewrite("tests.app.answers", "tests.app.server", "tests.support")


@pytest.fixture
def rewrite(tmp_path):
    from tests.support.harness import Rewriter

    return Rewriter(tmp_path)

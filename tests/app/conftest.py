import pytest

from bench.s3_server import s3_server
from tests.app.services import BACKENDS, program

# Slow, and about formats or the command line, to which the queue makes no difference.
_POOL_ONLY = {"test_cli", "test_every_format", "test_large_upload", "test_targets"}


def pytest_generate_tests(metafunc):
    if "server" in metafunc.fixturenames and metafunc.definition.path.stem not in _POOL_ONLY:
        metafunc.parametrize("server", BACKENDS, indirect=True, scope="session")


@pytest.fixture(scope="session")
def pool_server(tmp_path_factory):
    with BACKENDS["pool"](tmp_path_factory.mktemp("pool")) as server:
        yield server


@pytest.fixture(scope="session")
def celery_server(tmp_path_factory):
    with BACKENDS["celery"](tmp_path_factory.mktemp("celery")) as server:
        yield server


@pytest.fixture(scope="session")
def server(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'pool')}_server")


@pytest.fixture(scope="session")
def data_dir(server):
    """The folder that holds the jobs."""
    return server.store


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3"), program("weed")) as server:
        yield server

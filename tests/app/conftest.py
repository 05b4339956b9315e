import pytest

from tests.app.server import serving


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def server(data_dir):
    with serving(data_dir) as server:
        yield server


@pytest.fixture
def client(server):
    return server.client

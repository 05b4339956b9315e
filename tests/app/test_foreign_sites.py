"""Another site's page cannot use the server through a visitor's browser."""

import socket

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.app.answers import detail_of
from tests.app.models import MODEL
from tests.app.server import environment, serving


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    env = environment(allowed_hosts="Models.example, *.lab.example")
    with serving(tmp_path_factory.mktemp("named"), env=env) as server:
        yield server


def post(server, **headers):
    return server.client.post("/v1/jobs", files={"model": ("foreign.onnx", MODEL)}, headers=headers)


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example:8000", "127.0.0.1.other.example", "[x"])
@pytest.mark.parametrize("path", ["/v1/jobs", "/"])
def test_a_foreign_host_is_refused(pool_server, host, path):
    response = pool_server.client.get(path, headers={"Host": host, "Sec-Fetch-Site": "same-origin"})
    assert "SHAPEWRIGHT_ALLOWED_HOSTS" in detail_of(response, 403, "host-not-allowed")


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1", "http://192.0.2.1"])
def test_a_foreign_page_submits_nothing(pool_server, origin):
    detail_of(post(pool_server, Origin=origin), 403, "origin-not-allowed")
    assert "foreign.onnx" not in pool_server.client.get("/v1/jobs").text


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "[::1]:8000", "192.0.2.1:80", socket.gethostname()])
def test_its_own_names_and_pages_are_served(pool_server, host):
    assert pool_server.client.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_its_own_page_is_served_behind_a_proxy_that_rewrites_the_host(pool_server):
    headers = {"Origin": "https://tools.example", "Sec-Fetch-Site": "same-origin"}
    assert pool_server.client.get("/v1/jobs", headers=headers).status_code == 200


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_probes_answer_to_any_name(pool_server, path):
    assert pool_server.client.get(path, headers={"Host": "shapewright.cluster.example"}).status_code == 200


@pytest.mark.parametrize(
    ("name", "status"), [("models.example:8443", 202), ("a.lab.example", 202), ("evillab.example", 403)]
)
def test_the_setting_names_other_hosts(named, name, status):
    assert [post(named, Host=name).status_code, post(named, Origin=f"http://{name}").status_code] == [status, status]


def test_any_host_does_not_mean_any_origin(tmp_path):
    with serving(tmp_path, env=environment(allowed_hosts="*")) as server:
        assert post(server, Host="other.example").status_code == 202
        assert post(server, Origin="https://other.example").status_code == 403


def test_a_url_is_no_host_name():
    result = CliRunner().invoke(cli, ["worker"], env={"SHAPEWRIGHT_ALLOWED_HOSTS": "https://models.example"})
    assert (result.exit_code, "no scheme, port or path" in result.stderr) == (2, True)

"""With rediss://, no job id and no password goes to a server that cannot prove its name."""

import subprocess
from contextlib import closing

import psutil
import pytest

from app.jobs.broker import Broker
from app.settings import Settings
from tests.app.server import eventually, free_port, started
from tests.app.services import is_listening, program


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    """Its port, and its self-signed certificate, which is for 127.0.0.1 alone."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=r -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    flags = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no"
    with started([program("redis-server"), *flags.split(), "--save", ""], stop=psutil.Process.kill, cwd=folder):
        eventually(lambda: is_listening(port))
        yield port, folder / "cert"


@pytest.fixture(params=["in the URL", "in the system"])
def trusting(request, tls_redis, monkeypatch):
    """The end of a URL with which the certificate is trusted."""
    port, certificate = tls_redis
    if request.param == "in the URL":
        return f"{port}/0?ssl_ca_certs={certificate}"
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    return f"{port}/0"


def connect(url):
    with closing(Broker(Settings(broker_url=url))) as broker, broker.celery.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)


def test_an_unknown_certificate_is_refused(tls_redis):
    with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
        connect(f"rediss://127.0.0.1:{tls_redis[0]}/0")


def test_a_certificate_for_another_name_is_refused(trusting):
    with pytest.raises(Exception, match="Hostname mismatch"):
        connect(f"rediss://localhost:{trusting}")


def test_a_trusted_server_gets_the_job(trusting):
    with closing(Broker(Settings(broker_url=f"rediss://127.0.0.1:{trusting}"))) as broker:
        broker.send("a-job")
        assert broker.waiting() == {"a-job"}

"""A real Redis and a real S3 server, on loopback."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import psutil
import redis
from s3fs import S3FileSystem

from tests.app.server import environment, eventually, free_port, serving, started, working
from tests.needs import missing

REDIS_PASSWORD = "redis-password-for-tests"
_S3_KEY, _S3_SECRET = "tests", "s3-secret-for-tests"


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed.")


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def redis_server(port=None):
    """Its URL. It keeps nothing on disk, so starting it again on the same port is the worst kind of restart."""
    port = port or free_port()
    flags = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", REDIS_PASSWORD]
    with started([program("redis-server"), *flags], stop=psutil.Process.kill):
        eventually(lambda: is_listening(port))
        yield f"redis://:{REDIS_PASSWORD}@127.0.0.1:{port}/0"


def claims_in(broker_url):
    with redis.Redis.from_url(broker_url) as connection:
        return connection.keys("shapewright:claim:*")


@contextmanager
def s3_server(folder):
    """A client, and the variables that make another. The bucket is called `models`."""
    identity = {"name": "tests", "credentials": [{"accessKey": _S3_KEY, "secretKey": _S3_SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    with ExitStack() as listeners:
        ports = {
            f"{part}.{kind}": listeners.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for part in ("master", "volume", "filer", "s3")
            for kind in ("port", "port.grpc")
        }
    command = [
        *(program("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with started(command, stop=psutil.Process.kill, cwd=folder, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: process.poll() is not None or is_listening(ports["s3.port"]))
        assert process.poll() is None, "SeaweedFS has exited"
        s3 = S3FileSystem(
            key=_S3_KEY,
            secret=_S3_SECRET,
            endpoint_url=endpoint,
            client_kwargs={"region_name": "us-east-1"},
            config_kwargs={"proxies": {}},
            use_listings_cache=False,
        )
        s3.call_s3("create_bucket", Bucket="models")
        variables = {
            "AWS_ACCESS_KEY_ID": _S3_KEY,
            "AWS_SECRET_ACCESS_KEY": _S3_SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        yield s3, variables


@contextmanager
def serving_with_celery(folder, *flags, **settings):
    """Redis, an API and one worker, which is given the flags. They share a folder."""
    with redis_server() as broker_url:
        env = environment(broker_url=broker_url, store_url=folder / "store", **settings)
        with working(folder / "worker", *flags, env=env) as worker, serving(folder / "api", env=env) as server:
            server.workers, server.store = [worker], folder / "store"
            yield server


@contextmanager
def serving_with_pool(folder, *flags, **settings):
    with serving(folder, *flags, env=environment(**settings)) as server:
        server.store = folder
        yield server


BACKENDS = {"pool": serving_with_pool, "celery": serving_with_celery}

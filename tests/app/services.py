"""A real Redis on loopback, and the two ways to run the service."""

import shutil
import socket
from contextlib import contextmanager, suppress

import psutil
import redis

from tests.app.server import environment, eventually, free_port, serving, started, working
from tests.needs import missing

REDIS_PASSWORD = "redis-password-for-tests"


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

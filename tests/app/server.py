"""A real server, in a process of its own."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

SHAPEWRIGHT = Path(sys.executable).with_name("shapewright")

# Only there to end a hung test.
PATIENCE_S = 300


def eventually(condition):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@dataclass
class Server:
    process: psutil.Popen
    client: httpx.Client
    url: str

    def job_processes(self):
        """The forkserver's children."""
        return [job for helper in self.process.children() for job in helper.children() if not is_gone(job)]

    def is_up(self):
        assert self.process.poll() is None, "the server has exited"
        with suppress(httpx.TransportError):
            return self.client.get("/healthz").is_success


@contextmanager
def running(command, port, **popen_options):
    url = f"http://127.0.0.1:{port}"
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, **popen_options)
    try:
        with httpx.Client(base_url=url, timeout=PATIENCE_S, trust_env=False) as client:
            server = Server(process, client, url)
            eventually(server.is_up)
            yield server
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        process.wait(PATIENCE_S)


def serving(data_dir, *flags, program=SHAPEWRIGHT, **popen_options):
    port = free_port()
    return running([program, "serve", "--port", str(port), "--data-dir", data_dir, *flags], port, **popen_options)

"""A real S3 server on loopback, for the load run and the tests. It is SeaweedFS."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import psutil
from botocore.config import Config
from botocore.exceptions import EndpointConnectionError

BUCKET = "models"
_KEY, _SECRET, _REGION = "tests", "s3-secret-for-tests", "us-east-1"


@dataclass(frozen=True)
class S3Server:
    process: psutil.Popen
    port: int
    client: Any

    @property
    def variables(self) -> dict[str, str]:
        """Those that lead another client to it."""
        return {
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": _REGION,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def keys(self, prefix: str) -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return list(filter(None, pages.search("Contents[].Key")))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Connections are still accepted, and get no answer."""
        self.process.suspend()
        try:
            yield
        finally:
            self.process.resume()


@contextmanager
def s3_server(folder: Path, weed: str = "weed") -> Iterator[S3Server]:
    identity = {"name": "tests", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    with ExitStack() as listeners:
        ports = {
            f"{part}.{kind}": listeners.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for part in ("master", "volume", "filer", "s3")
            for kind in ("port", "port.grpc")
        }
    command = [
        *(weed, "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    client = boto3.Session(_KEY, _SECRET, region_name=_REGION).client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
        config=Config(proxies={}, retries={"total_max_attempts": 1}),
    )
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not _makes_bucket(client):
            if process.poll() is not None:
                raise RuntimeError("SeaweedFS has exited.")
            time.sleep(0.1)
        # One of its first writes waits until it has run for 15 seconds.
        for _ in range(3):
            client.put_object(Bucket=BUCKET, Key="first", Body=bytes(500))
        yield S3Server(process, ports["s3.port"], client)
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


def _makes_bucket(client: Any) -> bool:
    with suppress(EndpointConnectionError):
        return bool(client.create_bucket(Bucket=BUCKET))
    return False

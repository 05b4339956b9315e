"""Storage in an S3 bucket. Credentials, region and endpoint come from the usual `AWS_*` variables."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO, cast

from botocore import exceptions as boto_errors
from s3fs import S3FileSystem

from app.problems import ProblemError, problem

_READ_AHEAD_BYTES = 8 << 20


@contextmanager
def _reaching_bucket() -> Iterator[None]:
    try:
        yield
    except (boto_errors.ConnectionError, boto_errors.HTTPClientError) as error:
        # Botocore's own words name the endpoint, which is not for clients.
        detail = "The store does not answer. Try again later."
        raise ProblemError(problem("store-unreachable", detail, HTTPStatus.SERVICE_UNAVAILABLE)) from error


class BucketStorage:
    def __init__(self, url: str, scratch: Path) -> None:
        self._root = url.removeprefix("s3://").rstrip("/")
        self._scratch = scratch
        # Other processes change the bucket, so no listing may be remembered.
        self._s3 = S3FileSystem(use_listings_cache=False, default_block_size=_READ_AHEAD_BYTES)

    @_reaching_bucket()
    def read(self, name: str) -> bytes:
        return cast(bytes, self._s3.cat_file(self._key(name)))

    @_reaching_bucket()
    def open(self, name: str) -> BinaryIO:
        return cast(BinaryIO, self._s3.open(self._key(name), "rb"))

    @_reaching_bucket()
    def size(self, name: str) -> int:
        return cast(int, self._s3.size(self._key(name)))

    @_reaching_bucket()
    def names_in(self, folder: str) -> list[str]:
        try:
            return [key.rpartition("/")[2] for key in self._s3.ls(self._key(folder))]
        except FileNotFoundError:
            return []

    @_reaching_bucket()
    def write(self, name: str, data: bytes) -> None:
        self._s3.pipe_file(self._key(name), data)

    @_reaching_bucket()
    def create(self, name: str, data: bytes) -> None:
        try:
            self._s3.pipe_file(self._key(name), data, mode="create")
        except OSError as error:
            # s3fs knows this refusal only as Amazon words it.
            if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") == "PreconditionFailed":
                raise FileExistsError(name) from error
            raise

    @_reaching_bucket()
    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._s3.rm_file(self._key(name))

    @_reaching_bucket()
    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(self.local(folder), ignore_errors=True)
        # One by one: `rm` would take a `*` or a `[` in a user's file name for a pattern.
        for key in self._s3.find(self._key(folder)):
            with suppress(FileNotFoundError):
                self._s3.rm_file(key)

    def local(self, folder: str) -> Path:
        # Flat, so that removing a folder leaves no parents behind.
        return self._scratch / folder.replace("/", "-")

    @_reaching_bucket()
    def publish(self, folder: str) -> None:
        local = self.local(folder)
        for path in local.rglob("*"):
            if path.is_file():
                self._s3.put_file(str(path), self._key(f"{folder}/{path.relative_to(local).as_posix()}"))
        shutil.rmtree(local)

    @_reaching_bucket()
    def fetch(self, folder: str, scratch: Path) -> Path:
        for name in self.names_in(folder):
            self._s3.get_file(self._key(f"{folder}/{name}"), str(scratch / name))
        return scratch

    @_reaching_bucket()
    def copy_to(self, name: str, path: Path) -> None:
        self._s3.get_file(self._key(name), str(path))

    def _key(self, name: str) -> str:
        return f"{self._root}/{name}"

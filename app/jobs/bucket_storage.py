"""Storage in an S3 bucket. Credentials, region and endpoint come from the usual `AWS_*` variables."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, cast

from boto3.s3.transfer import TransferConfig, create_transfer_manager

from app.jobs.bucket_client import as_storage_errors, connect
from app.jobs.storage import CHUNK_BYTES
from app.settings import STORE_TIMEOUT_S

# Parts are read from the file as they are sent, so memory does not grow with it.
_TRANSFER = TransferConfig(max_concurrency=4, preferred_transfer_client="classic")


class BucketStorage:
    poll_s = 1.0

    def __init__(self, url: str, scratch: Path, timeout_s: float = STORE_TIMEOUT_S) -> None:
        self._bucket, _, self._prefix = f"{url.removeprefix('s3://').rstrip('/')}/".partition("/")
        self._scratch = scratch
        self._s3 = connect(self._bucket, timeout_s)

    @as_storage_errors()
    def read(self, name: str) -> bytes:
        return cast(bytes, self._s3.get_object(**self._at(name))["Body"].read())

    def chunks(self, name: str, span: range) -> Iterator[bytes]:
        if span:
            with as_storage_errors():
                found = self._s3.get_object(**self._at(name), Range=f"bytes={span[0]}-{span[-1]}")
                with closing(found["Body"]) as body:
                    yield from body.iter_chunks(CHUNK_BYTES)

    @as_storage_errors()
    def size(self, name: str) -> int:
        return cast(int, self._s3.head_object(**self._at(name))["ContentLength"])

    @as_storage_errors()
    def names_in(self, folder: str) -> list[str]:
        keys = self._listed("list_objects_v2", "[CommonPrefixes[].Prefix, Contents[].Key][]", folder, Delimiter="/")
        return [name for key in keys if (name := key.removeprefix(f"{self._prefix}{folder}/").rstrip("/"))]

    @as_storage_errors()
    def write(self, name: str, data: bytes) -> None:
        self._s3.put_object(**self._at(name), Body=data)

    def create(self, name: str, data: bytes) -> None:
        try:
            with as_storage_errors():
                self._s3.put_object(**self._at(name), Body=data, IfNoneMatch="*")
        except FileExistsError:
            # If a reply was lost, the retry has met our own write.
            if self.read(name) != data:
                raise

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), as_storage_errors():
            self._s3.delete_object(**self._at(name))

    @as_storage_errors()
    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(self.local(folder), ignore_errors=True)
        for key in self._listed("list_objects_v2", "Contents[].Key", folder):
            self.remove(key.removeprefix(self._prefix))

    def local(self, folder: str) -> Path:
        # Flat, so that removing a folder leaves no parents behind.
        return self._scratch / folder.replace("/", "-")

    @as_storage_errors()
    def publish(self, folder: str) -> None:
        local = self.local(folder)
        with create_transfer_manager(self._s3, _TRANSFER) as transfers:
            for path in filter(Path.is_file, local.rglob("*")):
                key = f"{self._prefix}{folder}/{path.relative_to(local).as_posix()}"
                transfers.upload(str(path), self._bucket, key).result()
        shutil.rmtree(local, ignore_errors=True)

    def fetch(self, folder: str, scratch: Path) -> Path:
        for name in self.names_in(folder):
            self.copy_to(f"{folder}/{name}", scratch / name)
        return scratch

    @as_storage_errors()
    def copy_to(self, name: str, path: Path) -> None:
        with closing(self._s3.get_object(**self._at(name))["Body"]) as body, path.open("wb") as file:
            file.writelines(body.iter_chunks(CHUNK_BYTES))

    @as_storage_errors()
    def drop_partial_files(self, folder: str, is_abandoned: Callable[[str], bool]) -> None:
        for key, upload in self._listed("list_multipart_uploads", "Uploads[].[Key, UploadId]", folder):
            if is_abandoned(key.removeprefix(self._prefix)):
                with suppress(FileNotFoundError), as_storage_errors():
                    self._s3.abort_multipart_upload(Bucket=self._bucket, Key=key, UploadId=upload)

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _listed(self, operation: str, selection: str, folder: str, **more: str) -> list[Any]:
        """`selection` is JMESPath, and picks from each page."""
        pages = self._s3.get_paginator(operation).paginate(
            Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/", **more
        )
        return list(filter(None, pages.search(selection)))

"""A job's results as a zip, made while it is sent."""

import io
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

from fastapi.responses import StreamingResponse

from app.jobs.model import Job
from app.jobs.store import JobFolder

_CHUNK_BYTES = 1 << 20
# Well under zipfile's 2 GiB limit, since an entry is a little larger than its file.
_ZIP64_FROM_BYTES = 1 << 30
# zipfile's default would unpack a model that only its owner can read.
_READABLE_FILE = (stat.S_IFREG | 0o644) << 16


class BundleResponse(StreamingResponse):
    media_type = "application/zip"


BUNDLE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The model's files, `report.json` and `report.html`.",
        "content": {BundleResponse.media_type: {"schema": {"type": "string", "format": "binary"}}},
    }
}


def bundle_response(job: Job, folder: JobFolder) -> BundleResponse:
    reports = {path.name: path for path in (folder.report_json, folder.report_html)}
    # Case is ignored, as the file system that it is unpacked on may ignore it.
    takes_report_name = any(PurePosixPath(name).parts[0].lower() in reports for name in job.files)
    prefix = "model/" if takes_report_name else ""
    entries = {prefix + name: folder.results / name for name in job.files} | reports
    zip_name = quote(f"{PurePosixPath(job.files[0]).stem}.zip")
    parameter = f"filename*=utf-8''{zip_name}" if "%" in zip_name else f'filename="{zip_name}"'
    return BundleResponse(_zip_chunks(entries), headers={"Content-Disposition": f"attachment; {parameter}"})


def file_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


class _Outbox(io.RawIOBase):
    """Cannot seek, so zipfile writes strictly forwards."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _zip_chunks(entries: Mapping[str, Path]) -> Iterator[bytes]:
    outbox = _Outbox()
    # Weights hardly compress. Level 0 is as quick as ZIP_STORED, whose entries streaming readers cannot delimit.
    with ZipFile(outbox, "w", ZIP_DEFLATED, compresslevel=0) as archive:
        for name, path in entries.items():
            with archive.open(name, "w", force_zip64=path.stat().st_size >= _ZIP64_FROM_BYTES) as entry:
                for chunk in file_chunks(path):
                    entry.write(chunk)
                    yield outbox.take()
            archive.getinfo(name).external_attr = _READABLE_FILE
    yield outbox.take()

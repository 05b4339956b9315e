"""A job's results as a zip, made while it is sent."""

import io
import stat
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from fastapi.responses import StreamingResponse

from app.api.results import Result, attachment, find_result
from app.jobs.model import Job
from app.jobs.service import JobService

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


async def bundle_response(jobs: JobService, job: Job) -> BundleResponse:
    reports = {name: name for name in ("report.json", "report.html")}
    # Case is ignored, as the file system that it is unpacked on may ignore it.
    takes_report_name = any(PurePosixPath(name).parts[0].lower() in reports for name in job.files)
    prefix = "model/" if takes_report_name else ""
    stored_names = {prefix + name: f"out/{name}" for name in job.files} | reports
    entries = {name: await find_result(jobs, job, stored) for name, stored in stored_names.items()}
    # It is made anew each time, so no part of one can be added to a part of another.
    headers = {"ETag": f'W/"{job.id}"', "Accept-Ranges": "none"}
    return BundleResponse(_zip_chunks(entries), headers=headers | attachment(f"{PurePosixPath(job.files[0]).stem}.zip"))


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


def _zip_chunks(entries: Mapping[str, Result]) -> Iterator[bytes]:
    outbox = _Outbox()
    # Weights hardly compress. Level 0 is as quick as ZIP_STORED, whose entries streaming readers cannot delimit.
    with ZipFile(outbox, "w", ZIP_DEFLATED, compresslevel=0) as archive:
        for name, result in entries.items():
            with archive.open(name, "w", force_zip64=result.size >= _ZIP64_FROM_BYTES) as entry:
                for chunk in result.chunks():
                    entry.write(chunk)
                    yield outbox.take()
            archive.getinfo(name).external_attr = _READABLE_FILE
    yield outbox.take()

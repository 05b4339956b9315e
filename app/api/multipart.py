"""Streams a multipart body into a job's folder.

Starlette's own parser spools to nameless temporary files, from which every byte would have to be copied again.
"""

from dataclasses import dataclass, field
from http import HTTPStatus
from typing import BinaryIO

from anyio import to_thread
from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from app.api.body import limited_chunks
from app.jobs.store import JobFolder
from app.problems import InvalidRequestError, ProblemError, problem
from app.settings import Settings
from core.base.errors import TooLargeError
from core.base.limits import check_limit

# Handing each network read to a thread would cost more than writing it.
_BATCH_BYTES = 1 << 20
# Each is stored as a file too, and the form has only a few.
_MOST_TEXT_FIELDS = 64


@dataclass(frozen=True)
class Part:
    """A field or a file, stored as the upload with this number."""

    number: int
    field_name: str
    file_name: str | None


async def receive_parts(request: Request, folder: JobFolder, settings: Settings) -> list[Part]:
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type != b"multipart/form-data" or not parameters.get(b"boundary"):
        detail = "Send the model as multipart/form-data, as `curl -F model=@FILE` does."
        raise ProblemError(problem("unsupported-media-type", detail, HTTPStatus.UNSUPPORTED_MEDIA_TYPE))

    writer = _PartWriter(folder, settings.max_files)
    try:
        parser = writer.parser(parameters[b"boundary"])
        batch = bytearray()
        async for chunk in limited_chunks(request, settings.max_upload_bytes, "MAX_UPLOAD_BYTES"):
            batch += chunk
            if len(batch) >= _BATCH_BYTES:
                await to_thread.run_sync(parser.write, bytes(batch))
                batch.clear()
        await to_thread.run_sync(parser.write, bytes(batch))
    except FormParserError as error:
        raise InvalidRequestError(f"The body is not valid multipart/form-data: {error}.") from error
    finally:
        writer.close_file()
    if not writer.has_ended:
        raise InvalidRequestError("The multipart body ends before its closing boundary. Send it again.")
    return writer.parts


@dataclass
class _PartWriter:
    folder: JobFolder
    max_files: int
    parts: list[Part] = field(default_factory=list)
    has_ended: bool = False
    _file_count: int = 0
    _header_name: bytes = b""
    _header_value: bytes = b""
    _disposition: bytes = b""
    _file: BinaryIO | None = None

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header_name,
                "on_header_value": self._add_to_header_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._open_file,
                "on_part_data": self._write,
                "on_part_end": self.close_file,
                "on_end": self._end,
            },
        )

    def close_file(self) -> None:
        if self._file:
            self._file.close()

    def _add_to_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _add_to_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = self._header_value
        self._header_name = self._header_value = b""

    def _open_file(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        self._disposition = b""
        names = {key: value.decode(errors="replace") for key, value in parameters.items()}
        part = Part(len(self.parts), names.get(b"name", ""), names.get(b"filename"))
        self.parts.append(part)
        self._file_count += bool(part.file_name)
        check_limit("The number of files", self._file_count, self.max_files, "MAX_FILES")
        if len(self.parts) - self._file_count > _MOST_TEXT_FIELDS:
            raise TooLargeError(f"The form has more than {_MOST_TEXT_FIELDS} fields that are not files.")
        self._file = self.folder.upload(part.number).open("wb")

    def _write(self, data: bytes, start: int, end: int) -> None:
        assert self._file, "the parser gives a part's headers before its data"
        self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self.has_ended = True

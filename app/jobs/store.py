"""Jobs on disk: a folder for each, holding its record, its uploads and its results."""

import logging
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from pydantic import ValidationError

from app.jobs.model import Job, StoredJob
from app.problems import ProblemError, problem

_JOB_ID = re.compile(r"[0-9a-f]{36}")

logger = logging.getLogger(__name__)


class JobNotFoundError(ProblemError):
    def __init__(self, job_id: str) -> None:
        detail = f"There is no job {job_id!r}. It may have been deleted."
        super().__init__(problem("job-not-found", detail, HTTPStatus.NOT_FOUND))


@dataclass(frozen=True)
class JobFolder:
    """Where one job's files lie."""

    path: Path

    @property
    def job_id(self) -> str:
        return self.path.name

    @property
    def record(self) -> Path:
        return self.path / "job.json"

    @property
    def uploads(self) -> Path:
        return self.path / "in"

    @property
    def results(self) -> Path:
        return self.path / "out"

    @property
    def report_json(self) -> Path:
        return self.path / "report.json"

    @property
    def report_html(self) -> Path:
        return self.path / "report.html"

    @property
    def description(self) -> Path:
        return self.path / "description.json"

    def upload(self, number: int) -> Path:
        return self.uploads / str(number)


class JobStore:
    """A job exists from the moment its record is saved. After that, only its supervisor saves it."""

    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir.expanduser().absolute() / "jobs"
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def folder(self, job_id: str) -> JobFolder:
        if not _JOB_ID.fullmatch(job_id):
            raise JobNotFoundError(job_id)
        return JobFolder(self._root / job_id)

    @contextmanager
    def new_folder(self) -> Iterator[JobFolder]:
        """A folder to upload into, which is removed if the upload fails."""
        # The time comes first, so that ids sort by age.
        folder = self.folder(f"{time.time_ns():016x}{secrets.token_hex(10)}")
        try:
            folder.uploads.mkdir(parents=True)
            yield folder
        except BaseException:
            shutil.rmtree(folder.path, ignore_errors=True)
            raise

    def save(self, stored: StoredJob) -> None:
        record = self.folder(stored.job.id).record
        draft = record.with_suffix(".draft")
        draft.write_text(stored.model_dump_json(), encoding="utf-8")
        draft.replace(record)

    def load(self, job_id: str) -> StoredJob:
        try:
            return StoredJob.model_validate_json(self.folder(job_id).record.read_bytes())
        except FileNotFoundError:
            raise JobNotFoundError(job_id) from None

    def jobs(self, older_than: str | None = None) -> Iterator[Job]:
        """Newest first."""
        for job_id in sorted((path.name for path in self._root.iterdir()), reverse=True):
            if older_than is not None and job_id >= older_than:
                continue
            try:
                yield self.load(job_id).job
            except JobNotFoundError:
                continue  # Still uploading, or just deleted.
            except ValidationError:
                logger.warning("Job %s is left out: its record is damaged, or of a later version.", job_id)

    def delete(self, job_id: str) -> None:
        folder = self.folder(job_id)
        try:
            folder.record.unlink()
        except FileNotFoundError:
            raise JobNotFoundError(job_id) from None
        shutil.rmtree(folder.path)

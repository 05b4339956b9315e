"""The jobs in a storage.

    jobs/ID/job.json       the job as it was accepted; the job exists for as long as this does
    jobs/ID/in/            its uploads, until it ends, unless they are kept for later jobs
    jobs/ID/attempts/RUN   one for each run that was begun
    jobs/ID/RUN/           what that run made
    jobs/ID/ended.json     the job as it ended, and the run whose results count
    unfinished/ID          lets the queue be counted without reading a record
    running/ID             progress
    ended/ID_...           lets ended jobs be counted and expired without reading a record; rebuilt if it is missing
    probe                  tells this store from any other, and is written to show that it can be

Each record is written once, so a late or doubled run can neither revive a deleted job nor change an ended one.
"""

import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path

from pydantic import ValidationError

from app.jobs.folder_storage import FolderStorage
from app.jobs.locks import own_scratch
from app.jobs.model import Progress, StoredJob
from app.jobs.patience import patient
from app.jobs.storage import Storage, StoreUnreachableError
from app.jobs.summaries import Summary
from app.problems import ProblemError, problem
from app.settings import Settings

_JOB_ID = re.compile(r"[0-9a-f]{36}")
_TIME_DIGITS = 16
_IDENTITY = re.compile(rb"[0-9a-f]{32}")


class JobNotFoundError(ProblemError):
    def __init__(self, job_id: str) -> None:
        detail = f"There is no job {job_id!r}. It may have been deleted, or have expired."
        super().__init__(problem("job-not-found", detail, HTTPStatus.NOT_FOUND))


class UnreadableJobError(JobNotFoundError):
    """Its record is damaged, or of a later version. Such a job is left as it is."""


@dataclass(frozen=True)
class JobFolder:
    """Where one job's uploads lie on a disk."""

    job_id: str
    uploads: Path

    def upload(self, number: int) -> Path:
        return self.uploads / str(number)


def age_s(job_id: str) -> float:
    """Since its upload began."""
    return (time.time_ns() - int(job_id[:_TIME_DIGITS], 16)) / 1e9


class JobStore:
    def __init__(self, storage: Storage, scratch: Path) -> None:
        self._storage = storage
        self.scratch = scratch
        self.poll_s = storage.poll_s

    def waiting_while(self, may_wait: Callable[[], bool]) -> "JobStore":
        """The same store, for those who would rather wait for it than fail."""
        return JobStore(patient(self._storage, may_wait), self.scratch)

    @contextmanager
    def new_folder(self) -> Iterator[JobFolder]:
        """A folder to upload into, which is removed if the upload fails."""
        # The time comes first, so that ids sort by age.
        job_id = f"{time.time_ns():0{_TIME_DIGITS}x}{secrets.token_hex(10)}"
        folder = JobFolder(job_id, self._storage.local(_name(job_id, "in")))
        try:
            folder.uploads.mkdir(parents=True)
            yield folder
        except StoreUnreachableError:
            # A record whose write got no answer may still arrive, and then needs its uploads. Else they are swept.
            shutil.rmtree(folder.uploads, ignore_errors=True)
            raise
        except BaseException:
            with suppress(StoreUnreachableError):
                self.drop_uploads(job_id)
                self.delete(job_id)
            raise

    def keep_uploads(self, job_id: str) -> None:
        self._storage.publish(_name(job_id, "in"))

    def add(self, stored: StoredJob) -> None:
        self._storage.create(_name(stored.job.id, "job.json"), stored.model_dump_json().encode())
        self.mark_unfinished(stored.job.id)

    def exists(self, job_id: str) -> bool:
        try:
            return self._storage.size(_name(job_id, "job.json")) >= 0
        except FileNotFoundError:
            return False

    def load(self, job_id: str) -> StoredJob:
        if not (accepted := self._record(job_id, "job.json")):
            raise JobNotFoundError(job_id)
        # Progress is removed after the ending is written. Read in this order, no job seems to be queued again.
        progress = self._progress(job_id)
        if ended := self._record(job_id, "ended.json"):
            return ended
        if progress:
            accepted.job = accepted.job.model_copy(update={"state": "running", **dict(progress)})
        return accepted

    def ids(self) -> set[str]:
        """Takes in uploads that are still arriving."""
        return self._ids_in("jobs")

    def unfinished(self) -> set[str]:
        return self._ids_in("unfinished")

    def running(self) -> set[str]:
        return self._ids_in("running")

    def queued(self) -> set[str]:
        # A job that ends loses its marks in the other order, so it never seems to be queued again.
        running = self.running()
        return self.unfinished() - running

    def summaries(self) -> dict[str, Summary]:
        return {found.job_id: found for found in map(Summary.parse, self._storage.names_in("ended")) if found}

    def save_summary(self, summary: Summary) -> None:
        self._storage.write(f"ended/{summary.name}", b"")

    def drop_summary(self, summary: Summary) -> None:
        self._storage.remove(f"ended/{summary.name}")

    def mark_unfinished(self, job_id: str) -> None:
        self._storage.write(f"unfinished/{job_id}", b"")

    def save_progress(self, job_id: str, progress: Progress) -> None:
        self._storage.write(f"running/{job_id}", progress.model_dump_json().encode())

    def clear_progress(self, job_id: str) -> None:
        self._storage.remove(f"running/{job_id}")

    def attempts(self, job_id: str) -> list[str]:
        return [run for run in self._storage.names_in(_name(job_id, "attempts")) if not run.startswith(".")]

    def begin_attempt(self, job_id: str, run: str) -> Path:
        """The folder for its results."""
        self._storage.create(_name(job_id, "attempts", run), b"")
        results = self._storage.local(_name(job_id, run))
        results.mkdir()
        return results

    def withdraw_attempt(self, job_id: str, run: str) -> None:
        self._storage.remove(_name(job_id, "attempts", run))

    def fetch_uploads(self, job_id: str, scratch: Path) -> JobFolder:
        return JobFolder(job_id, self._storage.fetch(_name(job_id, "in"), scratch))

    def copy_upload(self, job_id: str, number: int, destination: Path) -> None:
        try:
            self._storage.copy_to(_name(job_id, "in", str(number)), destination)
        except FileNotFoundError:
            raise JobNotFoundError(job_id) from None

    def drop_uploads(self, job_id: str) -> None:
        self._storage.remove_folder(_name(job_id, "in"))

    def keep_results(self, job_id: str, run: str) -> None:
        self._storage.publish(_name(job_id, run))

    def drop_results(self, job_id: str, run: str) -> None:
        self._storage.remove_folder(_name(job_id, run))

    def end(self, stored: StoredJob) -> None:
        """The first ending stands."""
        with suppress(FileExistsError):
            self._storage.create(_name(stored.job.id, "ended.json"), stored.model_dump_json().encode())

    def tidy(self, ended: StoredJob) -> None:
        """Removes what only an unfinished job needs."""
        job_id = ended.job.id
        if ended.inputs.are_kept:
            for number in ended.inputs.never_kept:
                self._storage.remove(_name(job_id, "in", str(number)))
        else:
            self.drop_uploads(job_id)
        for run in self.attempts(job_id):
            if run != ended.run:
                self.drop_results(job_id, run)
        if summary := Summary.of(ended):
            self.save_summary(summary)
        self._unmark(job_id)
        if summary and not self.exists(job_id):  # It was deleted meanwhile.
            self.drop_summary(summary)

    def find_result(self, job_id: str, name: str) -> tuple[int, Callable[[range], Iterator[bytes]]]:
        """Its size, and what reads a span of it."""
        ended = self._record(job_id, "ended.json")
        if not ended or not ended.run:
            raise JobNotFoundError(job_id)
        stored_name = _name(job_id, ended.run, name)
        try:
            return self._storage.size(stored_name), partial(self._storage.chunks, stored_name)
        except FileNotFoundError:
            raise JobNotFoundError(job_id) from None

    def revoke(self, job_id: str) -> None:
        """From here on the job does not exist, which makes its supervisor stop it."""
        self._storage.remove(_name(job_id, "job.json"))

    def delete(self, job_id: str) -> None:
        self.revoke(job_id)
        with suppress(UnreadableJobError):
            if (ended := self._record(job_id, "ended.json")) and (summary := Summary.of(ended)):
                self.drop_summary(summary)
        self._storage.remove_folder(_name(job_id))
        self._unmark(job_id)

    def drop_partial_files(self, is_over: Callable[[str], bool]) -> None:
        """Of the jobs for whose ids that says yes."""

        def is_abandoned(name: str) -> bool:
            job_id = name.split("/")[1]
            return bool(_JOB_ID.fullmatch(job_id)) and is_over(job_id)

        self._storage.drop_partial_files("jobs", is_abandoned)

    def identity(self) -> str | None:
        """None until a server has called `check`."""
        with suppress(FileNotFoundError):
            if _IDENTITY.fullmatch(found := self._storage.read("probe")):
                return found.decode()
        return None

    def check(self) -> str:
        """Raises if nothing can be stored. Gives the store's identity."""
        identity = self.identity() or secrets.token_hex(16)
        self._storage.write("probe", identity.encode())
        return identity

    def _unmark(self, job_id: str) -> None:
        self._storage.remove(f"unfinished/{job_id}")
        self.clear_progress(job_id)

    def _ids_in(self, folder: str) -> set[str]:
        return set(filter(_JOB_ID.fullmatch, self._storage.names_in(folder)))

    def _record(self, job_id: str, name: str) -> StoredJob | None:
        try:
            return StoredJob.model_validate_json(self._storage.read(_name(job_id, name)))
        except FileNotFoundError:
            return None
        except ValidationError:
            raise UnreadableJobError(job_id) from None

    def _progress(self, job_id: str) -> Progress | None:
        try:
            return Progress.model_validate_json(self._storage.read(f"running/{job_id}"))
        except (FileNotFoundError, ValidationError):  # A power cut may leave it empty.
            return None


def _name(job_id: str, *parts: str) -> str:
    if not _JOB_ID.fullmatch(job_id):
        raise JobNotFoundError(job_id)
    return "/".join(("jobs", job_id, *parts))


@contextmanager
def open_store(settings: Settings) -> Iterator[JobStore]:
    with own_scratch(settings.data_dir.expanduser().absolute() / "scratch") as scratch:
        if settings.bucket_url:
            # Takes half a second to import.
            from app.jobs.bucket_storage import BucketStorage

            yield JobStore(BucketStorage(settings.bucket_url, scratch, settings.store_timeout_s), scratch)
        else:
            yield JobStore(FolderStorage(settings.store_folder), scratch)

"""The job queue of a single machine."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Event

from app.jobs.store import JobStore
from app.jobs.supervisor import start_forkserver, supervise

logger = logging.getLogger(__name__)


class LocalPool:
    """Runs jobs in order of arrival. Each thread supervises one process."""

    def __init__(self, store: JobStore, workers: int) -> None:
        self._store = store
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix="supervisor")
        self._unfinished: dict[str, tuple[Future[None], Event]] = {}
        start_forkserver()
        for job_id in sorted(job.id for job in store.jobs() if not job.has_ended):
            self.submit(job_id)

    def submit(self, job_id: str) -> None:
        stop = Event()
        future = self._threads.submit(supervise, self._store, job_id, stop)
        self._unfinished[job_id] = future, stop
        future.add_done_callback(lambda done: self._forget(job_id, done))

    def cancel(self, job_id: str) -> None:
        if entry := self._unfinished.get(job_id):
            future, stop = entry
            stop.set()
            if not future.cancel():
                wait([future])

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for job_id in list(self._unfinished):
            self.cancel(job_id)

    def _forget(self, job_id: str, done: Future[None]) -> None:
        del self._unfinished[job_id]
        if not done.cancelled() and (error := done.exception()):
            logger.error("The record of job %s could not be kept.", job_id, exc_info=error)

"""The job queue of a single machine."""

import logging
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import RLock

from app.jobs.claims import FileClaims
from app.jobs.forking import ensure_forkserver
from app.jobs.queue import Outcome, Workforce
from app.jobs.store import JobStore
from app.jobs.supervisor import Supervisor
from app.settings import Settings
from core.backends.listing import CompilerListing, CompilerStatus

logger = logging.getLogger(__name__)


class LocalPool:
    """Runs jobs in order of arrival. Each thread supervises one process."""

    def __init__(self, store: JobStore, settings: Settings) -> None:
        self._store = store
        self._supervisor = Supervisor(store, FileClaims(settings.store_folder / "claims"), settings, self._count)
        self._runs: Counter[str] = Counter()
        self._threads = ThreadPoolExecutor(settings.workers, thread_name_prefix="supervisor")
        self._submitted: dict[str, Future[None]] = {}
        self._listing = CompilerListing(settings.compilers, store.scratch)
        self._is_closed = False
        self._lock = RLock()
        ensure_forkserver()

    def submit(self, job_id: str) -> None:
        with self._lock:
            if not self._is_closed and job_id not in self._submitted:
                future = self._submitted[job_id] = self._threads.submit(self._supervisor.run, job_id)
                future.add_done_callback(lambda _: self._submitted.pop(job_id))

    def recover(self) -> None:
        # Those that another process on this store is running are turned away by their claims.
        for job_id in sorted(self._store.unfinished()):
            self.submit(job_id)

    def wait_until_stopped(self, job_id: str) -> None:
        if (future := self._submitted.get(job_id)) and not future.cancel():
            wait([future])

    def compilers(self) -> list[CompilerStatus]:
        return self._listing.statuses()

    def workforce(self) -> Workforce:
        with self._lock:
            return Workforce(1, 0, self._runs.copy())

    def drain(self) -> None:
        self._supervisor.drain()

    def start_despite_drain(self, job_id: str) -> None:
        self._supervisor.awaited.add(job_id)
        self.submit(job_id)

    def why_not_ready(self) -> str | None:
        try:
            ensure_forkserver()
        except OSError as error:
            logger.warning("Jobs' processes cannot be started: %s", error)
            return "Jobs' processes cannot be started."
        return None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self.drain()
        self._threads.shutdown(cancel_futures=True)

    def _count(self, outcome: Outcome) -> None:
        with self._lock:
            self._runs[outcome] += 1

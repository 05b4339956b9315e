"""The job queue of many machines, as the API sees it."""

import logging
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from redis import RedisError

from app.jobs.broker import Broker
from app.jobs.fleet import compilers_of_workers
from app.jobs.presence import count_workers, name_the_store
from app.jobs.queue import Workforce
from app.jobs.store import JobStore
from app.problems import ProblemError, problem
from app.settings import Settings
from core.backends.listing import CompilerStatus

logger = logging.getLogger(__name__)


class CeleryQueue:
    def __init__(self, store: JobStore, settings: Settings) -> None:
        self._store, self._lease_s = store, settings.lease_s
        self._broker = Broker(settings)
        # Otherwise sending would wait for as long as Redis is away.
        self._broker.celery.conf.broker_transport_options["max_retries"] = 0
        # A stored job is safe, so no request need wait for Redis.
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="sender")
        self._missing: set[str] = set()

    def submit(self, job_id: str) -> None:
        self._sender.submit(self._send, job_id)

    def recover(self) -> None:
        identity, unfinished = self._identity(), self._store.unfinished()
        name_the_store(self._broker.redis, identity, self._lease_s)
        workers, astray = count_workers(self._broker.redis, identity)
        if astray or (unfinished and not workers):
            message = "%d jobs are unfinished. Live workers: %d with this store, and %d with another."
            logger.warning(message, len(unfinished), workers, astray)
        unsent = unfinished - self._broker.waiting()
        missing = {job_id for job_id in unsent if not self._broker.is_claimed(job_id)}
        # Missing once, a job may be on its way to a worker, or its worker about to claim it from a restarted Redis.
        lost, self._missing = missing & self._missing, missing - self._missing
        for job_id in sorted(lost):
            logger.warning("The job has lost its worker or its message, and is sent again.", extra={"job_id": job_id})
            self._store.clear_progress(job_id)
            self._broker.send(job_id)

    def wait_until_stopped(self, job_id: str) -> None:
        """Its worker sees that the record is gone, and clears up after it."""

    def compilers(self) -> list[CompilerStatus]:
        try:
            return compilers_of_workers(self._broker.redis)
        except RedisError as error:
            detail = "The broker cannot be reached, so the workers' compilers are not known. Try again later."
            raise ProblemError(problem("not-ready", detail, HTTPStatus.SERVICE_UNAVAILABLE)) from error

    def workforce(self) -> Workforce | None:
        try:
            return Workforce(*count_workers(self._broker.redis, self._identity()), self._broker.runs())
        except RedisError:
            return None

    def drain(self) -> None:
        """The workers go on."""

    def start_despite_drain(self, job_id: str) -> None:
        """The workers will."""

    def why_not_ready(self) -> str | None:
        try:
            self._broker.redis.ping()
        except RedisError:
            return "The broker cannot be reached."
        return None

    def close(self) -> None:
        self._sender.shutdown(cancel_futures=self.why_not_ready() is not None)
        self._broker.close()

    def _identity(self) -> str:
        return self._store.identity() or self._store.check()

    def _send(self, job_id: str) -> None:
        try:
            self._broker.send(job_id)
        except Exception as error:
            logger.warning("The job will be sent when the broker is back: %s", error, extra={"job_id": job_id})

"""Redis, as the API and the workers both see it: a Celery queue of job ids, and the claims on running jobs."""

import json
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import cast

from celery import Celery
from redis import Redis, RedisError
from redis.exceptions import LockNotOwnedError

from app.jobs.periodic import repeating
from app.jobs.queue import Outcome
from app.settings import Settings

TASK = "shapewright.run"
QUEUE = "shapewright"

_RUNS = f"{QUEUE}:runs"
_TIMEOUT_S = 5
_RENEWALS_PER_LEASE = 6
# Celery's default checks no certificate. `ssl_*` parameters in the URL replace these with redis-py's, which are alike.
_CHECKED_TLS = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


class Broker:
    def __init__(self, settings: Settings) -> None:
        assert settings.broker_url, "the local pool needs no broker"
        url = settings.broker_url.get_secret_value()
        self._lease_s = settings.lease_s
        self.redis = Redis.from_url(url, socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S)
        self.celery = Celery("shapewright", broker=url, set_as_current=False)
        self.celery.conf.update(
            broker_use_ssl=_CHECKED_TLS if url.startswith("rediss://") else None,
            task_default_queue=QUEUE,
            task_ignore_result=True,
            # Together, these keep a worker from holding on to a job that it has no room to run.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            task_publish_retry=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options={
                # Celery delivers a message again after this long, even if its job still runs. The claim makes that
                # harmless, and a dead worker's jobs do not wait for it: they are sent again when their claims lapse.
                "visibility_timeout": int(settings.job_timeout_s + settings.lease_s) + 1,
                "socket_timeout": _TIMEOUT_S,
                "socket_connect_timeout": _TIMEOUT_S,
                "socket_keepalive": True,
            },
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_enable_remote_control=False,
        )

    def send(self, job_id: str) -> None:
        self.celery.send_task(TASK, args=[job_id], task_id=job_id)

    def waiting(self) -> set[str]:
        """The jobs whose messages no worker has taken."""
        messages = cast(list[bytes], self.redis.lrange(QUEUE, 0, -1))
        return {json.loads(message)["headers"]["id"] for message in messages}

    def count(self, outcome: Outcome) -> None:
        with suppress(RedisError):
            self.redis.hincrby(_RUNS, outcome)

    def runs(self) -> dict[str, int]:
        return {
            outcome.decode(): int(count)
            for outcome, count in cast(dict[bytes, bytes], self.redis.hgetall(_RUNS)).items()
        }

    def is_claimed(self, job_id: str) -> bool:
        return bool(self.redis.exists(_claim_key(job_id)))

    @contextmanager
    def claim(self, job_id: str) -> Iterator[Event | None]:
        lock = self.redis.lock(_claim_key(job_id), timeout=self._lease_s, blocking=False, thread_local=False)
        if not lock.acquire():
            yield None
            return
        taken_over = Event()

        def renew() -> None:
            try:
                lock.reacquire()
            except LockNotOwnedError:
                # Redis was restarted, or was out of reach for longer than the lease.
                if not lock.acquire():
                    taken_over.set()

        try:
            with repeating(renew, self._lease_s / _RENEWALS_PER_LEASE, "renew a job's claim", at_once=False):
                yield taken_over
        finally:
            with suppress(RedisError):  # It lapses by itself.
                lock.release()

    def close(self) -> None:
        self.celery.close()
        self.redis.close()


def _claim_key(job_id: str) -> str:
    return f"{QUEUE}:claim:{job_id}"

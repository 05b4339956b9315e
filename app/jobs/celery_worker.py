"""A worker: takes job ids from the broker, and supervises each job just as the local pool does."""

import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from celery import bootsteps, signals
from redis import RedisError

from app.jobs.broker import TASK, Broker
from app.jobs.fleet import announcing
from app.jobs.forking import ensure_forkserver
from app.jobs.presence import Presence
from app.jobs.store import open_store
from app.jobs.supervisor import Supervisor
from app.last_resort import set_last_resort
from app.problems import ProblemError
from app.settings import Settings
from core.backends.listing import CompilerListing

_WAKE_INTERVAL_S = 0.02
_HAND_BACK_PAUSE_S = 1


def work_until_stopped(settings: Settings) -> int:
    """The exit code."""
    with open_store(settings) as store, closing(Broker(settings)) as broker:
        ensure_forkserver()
        supervisor = Supervisor(store, broker, settings, broker.count)
        presence = Presence(broker.redis, store, settings.lease_s)

        @broker.celery.task(name=TASK)
        def run(job_id: str) -> None:
            with suppress(RedisError, ProblemError):  # The supervisor copes with both.
                if presence.has_another_store() and not store.exists(job_id):
                    broker.count("misdelivered")
                    broker.send(job_id)
                    time.sleep(_HAND_BACK_PAUSE_S)  # So that another worker gets it.
                    return
            supervisor.run(job_id)

        def stop(**_: object) -> None:
            set_last_resort(settings.drain_s)
            supervisor.drain()

        signals.worker_shutting_down.connect(stop, weak=False)
        # With a receiver here, Celery leaves logging as it is.
        signals.setup_logging.connect(lambda **_: None, weak=False)
        broker.celery.steps["consumer"].add(_pulse(settings.data_dir.expanduser() / "worker-alive", presence))
        worker = broker.celery.Worker(
            pool="threads",
            concurrency=settings.workers,
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        with (
            presence.shown(),
            announcing(CompilerListing(settings.compilers, store.scratch), broker.redis, settings.lease_s),
        ):
            worker.start()
        return worker.exitcode or 0


def _pulse(alive: Path, presence: Presence) -> type[bootsteps.StartStopStep]:
    class Pulse(bootsteps.StartStopStep):
        """Touches a file, for health checks, while the worker takes jobs and Redis answers it.

        It also wakes Celery's event loop. A thread that ends its task does not, and the next job would wait a second.
        """

        requires = ("celery.worker.consumer.tasks:Tasks",)
        _timer: Any = None
        _touched_for = 0.0

        def start(self, parent: Any) -> None:
            self._timer = parent.timer.call_repeatedly(_WAKE_INTERVAL_S, self._beat)

        def stop(self, parent: Any) -> None:
            if self._timer:
                self._timer.cancel()

        def _beat(self) -> None:
            if presence.confirmed_at > self._touched_for:
                self._touched_for = presence.confirmed_at
                alive.touch()

    return Pulse

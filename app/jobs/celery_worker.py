"""A worker: takes job ids from the broker, and supervises each job just as the local pool does."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

from celery import bootsteps, signals

from app.jobs.broker import TASK, Broker
from app.jobs.fleet import announcing
from app.jobs.process import start_forkserver
from app.jobs.store import open_store
from app.jobs.supervisor import Supervisor
from app.settings import Settings
from core.compilers.listing import CompilerListing

_WAKE_INTERVAL_S = 0.02
_ALIVE_INTERVAL_S = 5


def work_until_stopped(settings: Settings) -> int:
    """The exit code."""
    with open_store(settings) as store, closing(Broker(settings)) as broker:
        start_forkserver()
        supervisor = Supervisor(store, broker, settings)

        @broker.celery.task(name=TASK)
        def run(job_id: str) -> None:
            supervisor.run(job_id)

        signals.worker_shutting_down.connect(lambda **_: supervisor.drain(), weak=False)
        # With a receiver here, Celery leaves logging as it is.
        signals.setup_logging.connect(lambda **_: None, weak=False)
        broker.celery.steps["consumer"].add(_pulse(settings.data_dir.expanduser() / "worker-alive"))
        worker = broker.celery.Worker(
            pool="threads",
            concurrency=settings.workers,
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        with announcing(CompilerListing(settings.compilers, store.scratch), broker.redis, settings.lease_s):
            worker.start()
        return worker.exitcode or 0


def _pulse(alive: Path) -> type[bootsteps.StartStopStep]:
    class Pulse(bootsteps.StartStopStep):
        """Touches a file, for health checks, while the worker is connected.

        It also wakes Celery's event loop. A thread that ends its task does not, and the next job would wait a second.
        """

        requires = ("celery.worker.consumer.tasks:Tasks",)
        _timer: Any = None
        _touch_at = 0.0

        def start(self, parent: Any) -> None:
            self._timer = parent.timer.call_repeatedly(_WAKE_INTERVAL_S, self._beat)

        def stop(self, parent: Any) -> None:
            if self._timer:
                self._timer.cancel()

        def _beat(self) -> None:
            if time.monotonic() >= self._touch_at:
                self._touch_at = time.monotonic() + _ALIVE_INTERVAL_S
                alive.touch()

    return Pulse

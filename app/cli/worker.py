"""The `worker` command."""

import logging
from typing import Any

import typer

from app.jobs.celery_worker import work_until_stopped
from app.logs import configure_logging
from app.problems import InvalidRequestError
from app.settings import read_settings


def run_worker(**flags: Any) -> None:
    settings = read_settings(**flags)
    if not settings.broker_url:
        raise InvalidRequestError(
            "A worker takes its jobs from Redis. Set SHAPEWRIGHT_BROKER_URL, such as redis://localhost:6379/0, "
            "here and for `shapewright serve`."
        )
    configure_logging()
    # These would repeat, for each job, what its supervisor logs.
    for name in ("celery.worker.strategy", "celery.app.trace"):
        logging.getLogger(name).setLevel(logging.WARNING)
    raise typer.Exit(work_until_stopped(settings))

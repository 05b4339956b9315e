"""The service: `uvicorn app.main:app`."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import metadata

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline

from app.api import catalog, events, graphs, health, inspect, jobs, metrics, optimize
from app.api.access import Keyring, identify_owner
from app.api.errors import KEY_RESPONSES, PROBLEM_RESPONSES, add_error_handlers
from app.api.head import HeadAsGet
from app.api.hosts import RefuseForeignSites
from app.api.request_log import RequestLog
from app.api.stopping import watch_for_stop
from app.jobs.service import open_jobs
from app.last_resort import cancel_last_resort
from app.logs import configure_logging
from app.settings import Settings
from app.web import add_page


def create_app(settings: Settings | None = None) -> FastAPI:
    """Without `settings`, they are read from the environment when the app starts."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        configure_logging()
        chosen = settings or Settings()
        keyring = Keyring(chosen.api_keys)
        with open_jobs(chosen) as job_service:
            stopping = watch_for_stop(job_service, chosen.drain_s)
            yield {
                "settings": chosen,
                "keyring": keyring,
                "jobs": job_service,
                "stopping": stopping,
                "answers": Counter(),
            }
        if stopping.has_begun.is_set():
            cancel_last_resort()

    package = metadata("shapewright")
    service = FastAPIOffline(
        title="Shapewright",
        summary=package["Summary"],
        version=package["Version"],
        lifespan=lifespan,
        responses=PROBLEM_RESPONSES,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # It would send the schema's address to swagger.io.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    add_error_handlers(service)
    service.add_middleware(HeadAsGet)
    service.add_middleware(RefuseForeignSites)
    service.add_middleware(RequestLog)
    for resource in (optimize, graphs, inspect, jobs, events, catalog):
        service.include_router(resource.router, dependencies=[Depends(identify_owner)], responses=KEY_RESPONSES)
    for resource in (health, metrics):
        service.include_router(resource.router)
    add_page(service)
    return service


app = create_app()

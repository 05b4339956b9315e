"""The service: `uvicorn app.main:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import metadata

from fastapi import FastAPI

from app.api import catalog, graphs, health, inspect, jobs, optimize
from app.api.errors import PROBLEM_RESPONSES, add_error_handlers
from app.jobs.pool import LocalPool
from app.jobs.service import JobService
from app.jobs.store import JobStore
from app.settings import Settings


def create_app(settings: Settings | None = None) -> FastAPI:
    """Without `settings`, they are read from the environment when the app starts."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, JobService]]:
        chosen = settings or Settings()
        store = JobStore(chosen.data_dir)
        with closing(LocalPool(store, chosen.workers)) as queue:
            yield {"jobs": JobService(store, queue)}

    package = metadata("shapewright")
    service = FastAPI(
        title="Shapewright",
        summary=package["Summary"],
        version=package["Version"],
        lifespan=lifespan,
        responses=PROBLEM_RESPONSES,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    add_error_handlers(service)
    for resource in (optimize, graphs, inspect, jobs, catalog, health):
        service.include_router(resource.router)
    return service


app = create_app()

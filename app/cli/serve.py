"""The `serve` command."""

import logging
import math
import resource
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import uvicorn

from app.api.stopping import ANSWER_S
from app.logs import configure_logging
from app.main import create_app
from app.settings import Settings, read_settings

_ENOUGH_FILES = 10_240
_FILES_KEPT_BACK = 128

logger = logging.getLogger(__name__)


def run_server(host: str, port: int, **flags: Any) -> None:
    settings = read_settings(**flags)
    # A folder that cannot be made is one line of error here, and a traceback inside uvicorn.
    for folder in (settings.data_dir.expanduser(), settings.store_folder):
        folder.mkdir(parents=True, exist_ok=True)
    configure_logging()
    warn_if_open_to_all(host, settings)
    uvicorn.run(
        create_app(settings),
        host=host,
        port=port,
        log_config=None,
        limit_concurrency=_most_connections(),
        # By then only a client that does not read its answer is left.
        timeout_graceful_shutdown=math.ceil(settings.drain_s + ANSWER_S) + 1,
    )


def _most_connections() -> int:
    """Takes all the file descriptors that it may, and keeps some from clients, so that jobs can still run."""
    _, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH_FILES if ceiling == resource.RLIM_INFINITY else min(ceiling, _ENOUGH_FILES)
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < wanted:
        with suppress(ValueError):  # macOS allows less than it says.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(allowed - _FILES_KEPT_BACK, allowed // 2)


def warn_if_open_to_all(host: str, settings: Settings) -> None:
    if not settings.api_keys and not _is_loopback(host):
        logger.warning(
            "Listening on %r with no keys: whoever reaches this port can read and delete every job. "
            "Set SHAPEWRIGHT_API_KEYS.",
            host,
        )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"

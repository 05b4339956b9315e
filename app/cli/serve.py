"""The `serve` command."""

import logging
import math
from ipaddress import ip_address
from typing import Any

import uvicorn

from app.logs import configure_logging
from app.main import create_app
from app.settings import Settings, read_settings

logger = logging.getLogger(__name__)


def run_server(host: str, port: int, **flags: Any) -> None:
    settings = read_settings(**flags)
    # A folder that cannot be made is one line of error here, and a traceback inside uvicorn.
    for folder in (settings.data_dir.expanduser(), settings.store_folder):
        folder.mkdir(parents=True, exist_ok=True)
    configure_logging()
    warn_if_open_to_all(host, settings)
    # A request that is under way, such as a waiting POST, gets as long as its job does.
    grace_s = math.ceil(settings.job_timeout_s)
    uvicorn.run(create_app(settings), host=host, port=port, log_config=None, timeout_graceful_shutdown=grace_s)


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

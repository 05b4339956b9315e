"""The `serve` command."""

from typing import Any

import uvicorn
from pydantic import ValidationError

from app.jobs.store import JobStore
from app.main import create_app
from app.problems import InvalidRequestError
from app.settings import Settings
from core.errors import explain


def run_server(host: str, port: int, **flags: Any) -> None:
    """Flags that were given win over the environment."""
    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise InvalidRequestError(f"A SHAPEWRIGHT_* variable is wrong. {explain(error)}") from error
    # A folder that cannot be made is one line of error here, and a traceback inside uvicorn.
    JobStore(settings.data_dir)
    uvicorn.run(create_app(settings), host=host, port=port)

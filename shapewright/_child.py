"""Has `app/library.py` do a job in a process of its own, so that a crash in a runtime is not the user's."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapewright._errors import error, error_of
from shapewright._own_code import environment, search_path

_START = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from app.library import main; main(sys.argv[2])"
_LAST_CHARACTERS = 2000


def ask_child(folder: Path, action: str, **request: Any) -> Mapping[str, Any]:
    """The child works in `folder`."""
    try:
        text = json.dumps({"action": action, **request}, default=_plain)
    except (TypeError, ValueError) as fault:
        raise error("invalid-options", f"The options cannot be written as JSON: {fault}.") from fault
    (folder / "request.json").write_text(text, encoding="ascii")
    command = [sys.executable, "-c", _START, json.dumps(search_path()), str(folder)]
    done = subprocess.run(command, env={**os.environ, **environment()}, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else f"exit code {done.returncode}"
        said = done.stderr.decode(errors="replace")[-_LAST_CHARACTERS:]
        raise error("job-crashed", f"The job's process ended early ({cause}). {said}".strip(), 500)
    answer: Mapping[str, Any] = json.loads((folder / "answer.json").read_bytes())
    if answer.get("problem"):
        raise error_of(answer["problem"], answer.get("report"))
    return answer


def _plain(given: Any) -> Any:
    """Paths, and NumPy's numbers and arrays."""
    return given.tolist() if hasattr(given, "tolist") else os.fspath(given)

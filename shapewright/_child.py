"""Has `app/library.py` do a job in a process of its own, so that a crash in a runtime is not the user's."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from shapewright._errors import error, error_of
from shapewright._own_code import environment, search_path

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from app.library import main; main(sys.argv[2], int(sys.argv[3]))"
)
_LAST_CHARACTERS = 2000
_SECONDS_TO_STOP = 5


def ask_child(folder: Path, action: str, **request: Any) -> Mapping[str, Any]:
    """The child works in `folder`. If this process dies, the child removes the folder and ends."""
    try:
        text = json.dumps({"action": action, **request}, default=_plain)
    except (TypeError, ValueError) as fault:
        raise error("invalid-options", f"The options cannot be written as JSON: {fault}.") from fault
    (folder / "request.json").write_text(text, encoding="ascii")
    code, errors = _run([sys.executable, "-c", _START, json.dumps(search_path()), str(folder), str(os.getpid())])
    if code:
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        said = errors.decode(errors="replace")[-_LAST_CHARACTERS:]
        raise error("job-crashed", f"The job's process ended early ({cause}). {said}".strip(), 500)
    answer: Mapping[str, Any] = json.loads((folder / "answer.json").read_bytes())
    if answer.get("problem"):
        raise error_of(answer["problem"], answer.get("report"))
    return answer


def _run(command: list[str]) -> tuple[int, bytes]:
    """The exit code and standard error. After an interrupt, the child gets time to stop its compilers."""
    env = {**os.environ, **environment()}
    with subprocess.Popen(command, env=env, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE) as child:
        try:
            _, errors = child.communicate()
        except BaseException:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=_SECONDS_TO_STOP)
            raise
        finally:
            child.kill()
    return child.returncode, errors


def _plain(given: Any) -> Any:
    """Paths, and NumPy's numbers and arrays."""
    return given.tolist() if hasattr(given, "tolist") else os.fspath(given)

"""Our end of the process in which a compiler runs."""

import json
import os
import select
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from core.compilers.answer import Answer, Refusal

_CHILD = Path(__file__).with_name("child.py")
_SECONDS_TO_LOAD = 180
_SECONDS_TO_END = 2
# These hold keys, or would put our packages before those of another interpreter.
_WITHHELD = ("SHAPEWRIGHT_", "AWS_", "PYTHONHOME", "PYTHONPATH")


class CompilerMissingError(Exception):
    """Says why the compiler cannot be used on this machine."""


class CompilerProcess:
    """Starts at once, so that the compiler loads while we read the model. It inherits the job's memory limit."""

    def __init__(self, python: Path, script: Path, chip: str, folder: Path, seconds: float) -> None:
        self.seconds = seconds
        """For one compile."""
        self.compiles = 0
        self._command, self._chip, self._folder = [str(python), "-B", str(_CHILD), str(script)], chip, folder
        self._child = self._start()

    @cached_property
    def version(self) -> str:
        """Waits until the compiler has loaded, and raises `CompilerMissingError` if it does not."""
        assert self._child.stdout
        greeted = select.poll()  # `select.select` fails in a process that has over 1,024 files open.
        greeted.register(self._child.stdout, select.POLLIN)
        if not greeted.poll(1000 * _SECONDS_TO_LOAD):
            raise CompilerMissingError(f"it has not loaded in {_SECONDS_TO_LOAD} seconds")
        greeting = self._receive() or {"error": "its process ended while it was loading"}
        if "error" in greeting:
            raise CompilerMissingError(greeting["error"])
        return str(greeting["version"])

    def ask(
        self,
        model: Path,
        seconds: float | None = None,
        samples: Sequence[Path] = (),
        meanwhile: Callable[[], object] | None = None,
    ) -> Answer:
        """`samples` are further inputs for a compiler that runs the model. `meanwhile` is called during the compile."""
        assert self.version and self._child.stdin
        self.compiles += 1
        question = {
            "model": model.absolute(),
            "chip": self._chip,
            "seconds": seconds or self.seconds,
            "samples": samples,
        }
        with suppress(BrokenPipeError):
            self._child.stdin.write(json.dumps(question, default=str).encode() + b"\n")
        if meanwhile:
            meanwhile()
        if (fields := self._receive()) is None:
            self.close()
            self._child = self._start()
            self._receive()
            return Answer(crashed=True, error="its process was killed")
        return Answer(refusals=tuple(Refusal(**refusal) for refusal in fields.pop("refusals", ())), **fields)

    def close(self) -> None:
        """When its stdin closes, the child stops any compile and ends. That also holds if we are killed."""
        try:
            self._child.communicate(timeout=_SECONDS_TO_END if "version" in vars(self) else 0)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.communicate()

    def _start(self) -> subprocess.Popen[bytes]:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
        try:
            return subprocess.Popen(
                self._command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=self._folder,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise CompilerMissingError(f"its interpreter cannot be started: {error.strerror}") from error

    def _receive(self) -> dict[str, Any] | None:
        assert self._child.stdout
        with open(self._child.stdout.fileno(), "rb", closefd=False) as answers:
            line = answers.readline()
        return dict(json.loads(line)) if line else None

"""What a command is asked to do, and what comes of it, wherever it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from core.files import ModelFiles
from core.options import Options
from core.report.model import Report


@dataclass(frozen=True)
class Task:
    model: ModelFiles
    samples: list[Path]
    options: Options
    output: Path | None
    """None for `check`."""

    @property
    def named_samples(self) -> dict[str, Path]:
        return {str(path): path for path in self.samples}

    @cached_property
    def companions(self) -> dict[str, Path]:
        """Reads the model, so it is found only when it is needed."""
        from core.pipeline import companions_of

        return companions_of(self.model)


@dataclass(frozen=True)
class Result:
    report: Report
    files: list[str]
    """Relative to the folder that the run wrote into, the model first. Empty on failure."""
    failure: str | None
    """Why verification did not let the model through."""
    companions: Sequence[Path] = ()
    """The input's, where they were found in this process."""

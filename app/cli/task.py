"""What a command is asked to do, and what comes of it, wherever it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from core.base.files import ModelFiles
from core.options import Options
from core.report.model import Report


@dataclass(frozen=True)
class Task:
    model: ModelFiles
    samples: list[Path]
    options: Options
    output: Path | None
    """None for `check` and `compare`."""
    other: ModelFiles | None = None

    @property
    def named_samples(self) -> dict[str, Path]:
        return {str(path): path for path in self.samples}

    @property
    def options_text(self) -> str:
        return self.options.model_dump_json(exclude_defaults=True)

    @cached_property
    def uploads(self) -> list[tuple[str, str, Path]]:
        """Each file with its form field and its name. Reads the models, so it is found only when it is needed."""
        from core.pipeline import companions_of

        found = []
        for model, own_field, field in ((self.model, "model", "files"), (self.other, "other", "other_files")):
            if model:
                found.append((own_field, model.name, model.path))
                found += [(field, name, path) for name, path in companions_of(model).items()]
        return found + [("samples", path.name, path) for path in self.samples]

    @property
    def inputs(self) -> list[Path]:
        return [path for _, _, path in self.uploads]


@dataclass(frozen=True)
class Result:
    report: Report
    files: list[str]
    """Relative to the folder that the run wrote into, the model first. Empty on failure."""
    failure: str | None
    """Why verification did not let the model through."""
    companions: Sequence[Path] = ()
    """The input's, where they were found in this process."""

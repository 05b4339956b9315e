"""The versions of a model that the verifier runs, each as its files have it."""

import shutil
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from core.errors import InvalidModelError
from core.files import ModelFiles
from core.formats.detect import read_model
from core.graph.model import Model
from core.interface import pinned_shapes
from core.limits import Limits
from core.options import Options
from core.passes.driver import Driver
from core.passes.history import Recording
from core.passes.vetting import Decisions
from core.rewrite import read_and_infer, reshape_interface, rewrite
from core.stages import Stages
from core.verify.rounding import jitter_rule

# For our own output, which may have grown past a limit that the input kept.
_NO_LIMITS = Limits(json_bytes=sys.maxsize, json_depth=1000, nodes=sys.maxsize, subgraph_depth=1000)


def reference(files: ModelFiles, options: Options) -> Model:
    """The original, to be run on inputs of the pinned shapes."""
    model = read_and_infer(files, Stages())
    for value, shape in pinned_shapes(model, options).items():
        value.shape = shape
    return model


@dataclass(frozen=True)
class Written:
    source: Model
    """The edited model that wrote the file."""
    folder: Path
    files: list[str]
    """The model's first."""
    failure: InvalidModelError | None = None
    """Why there are none. The original could be read, so it is the edits that are invalid."""

    @classmethod
    def of(cls, source: Model, folder: Path, name: str, rename_companions: bool) -> "Written":
        try:
            return cls(source, folder, source.write(folder, name, rename_companions))
        except InvalidModelError as error:
            return cls(source, folder, [], error)

    @cached_property
    def model(self) -> Model:
        """As its files now have it, with each value under the name that it had in the original."""
        if self.failure:
            raise self.failure
        source, path = self.source, self.folder / self.files[0]
        names = {(graph.name, source.name_in_file(v)): v.name for graph in source.graphs() for v in graph.values()}
        model = read_model(ModelFiles(path, path.name, limits=_NO_LIMITS))
        for graph in model.graphs():
            for value in graph.values():
                value.name = names.get((graph.name, value.name), value.name)
        return model

    def why_invalid(self) -> str | None:
        if self.failure:
            return f"The result cannot be written: {self.failure}"
        return self.source.why_invalid(self.folder / self.files[0])


@dataclass(frozen=True)
class Versions:
    files: ModelFiles
    options: Options
    scratch: Path
    decisions: Decisions = field(default_factory=Decisions)

    def replayed(self, most_steps: int) -> Written:
        """Rewritten again, but only by so many steps."""
        model = read_and_infer(self.files, Stages())
        rewrite(model, self.options, self.decisions, recording=Recording(most_steps=most_steps))
        return self._through_files(model, "trial")

    def jittered(self) -> Model:
        """With its weights changed in their last bit."""
        model, driver = self._reshaped()
        driver.run([jitter_rule()])
        return self._through_files(model, "trial").model

    def cut(self) -> Model:
        """Cut and pinned, and nothing else."""
        model = self._through_files(self._reshaped()[0], "cut").model
        model.infer_shapes()
        return model

    def _reshaped(self) -> tuple[Model, Driver]:
        model = read_and_infer(self.files, Stages())
        driver = Driver(model)
        reshape_interface(model, self.options, driver)
        return model, driver

    def _through_files(self, model: Model, name: str) -> Written:
        """In place of the last one of that name, since each may be as large as the original."""
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return Written.of(model, folder, name, rename_companions=True)

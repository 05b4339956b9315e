"""Puts each model to the profile and to the compiler."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.sweep.case import Case
from bench.sweep.verdicts import Verdict, Verdicts
from core.backends.client import connect
from core.backends.setup import CompilerSetup
from core.base.files import ModelFiles
from core.base.stages import Stages
from core.formats.detect import read_and_infer
from core.report.model import Violation
from core.targets.checker import violations_of
from core.targets.profile import Target

_HUNG_AFTER_SECONDS = 20
"""A generated model takes about one."""


@dataclass(frozen=True)
class Result:
    seed: int
    case: Case
    forecast: list[Violation]
    verdict: Verdict

    @property
    def is_false_pass(self) -> bool:
        return not self.forecast and not self.verdict.is_whole

    @property
    def is_false_alarm(self) -> bool:
        return bool(self.forecast) and self.verdict.is_whole

    @property
    def agrees(self) -> bool:
        return not self.is_false_pass and not self.is_false_alarm


def sweep(target: Target, cases: Mapping[int, Case], cache: Path) -> Iterator[Result]:
    assert target.chip is not None
    setup = CompilerSetup(compile_timeout_s=_HUNG_AFTER_SECONDS)
    with connect(target.chip, setup) as compiler, TemporaryDirectory() as scratch:
        verdicts = Verdicts(compiler, target.chip, cache)
        path = Path(scratch) / f"model.{target.formats[0]}"
        for seed, case in cases.items():
            path.write_bytes(case.model)
            forecast = violations_of(read_and_infer(ModelFiles(path, path.name), Stages()), target)
            yield Result(seed, case, forecast, verdicts.on(path))

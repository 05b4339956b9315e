"""Holds the report against the compilers: `python -m bench.targets FOLDER... [--target NAME] [--time-check]`.

A folder's `index.json` gives each model's `targets`, and its `input_shapes` if it needs pinning.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from core.compilers.answer import Answer
from core.compilers.catalog import connect
from core.compilers.process import CompilerProcess
from core.files import ModelFiles
from core.options import parse_options
from core.pipeline import check, optimize
from core.report.model import Device
from core.targets.catalog import built_in_targets


@dataclass(frozen=True)
class Run:
    device: Device
    answer: Answer
    """What the compiler says of the file that came back."""

    @property
    def is_right(self) -> bool:
        return (self.device.after.status == "whole") == (self.answer.status == "whole")


@dataclass(frozen=True)
class Row:
    asked: Run
    forecast: Run
    check_overhead: float | None
    """Seconds that `check` takes beyond one compile, for a model that is whole as it is."""


_CONNECTIONS = ExitStack()


@cache
def _judge(target: str) -> CompilerProcess:
    return _CONNECTIONS.enter_context(connect(str(built_in_targets()[target].chip)))


def _ask_afresh(target: str, path: Path) -> Answer:
    with connect(str(built_in_targets()[target].chip)) as compiler:
        return compiler.ask(path)


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _run(files: ModelFiles, options: dict[str, Any], answers: dict[bytes, Answer]) -> Run:
    with TemporaryDirectory() as folder:
        outcome = optimize(files, parse_options(options), Path(folder))
        assert outcome.report.device and outcome.files, outcome.failure
        path = Path(folder, outcome.files[0])
        if (content := path.read_bytes()) not in answers:
            answers[content] = _judge(options["target"]).ask(path)
        return Run(outcome.report.device, answers[content])


def measure(path: Path, target: str, input_shapes: dict[str, list[int]], times_check: bool) -> Row:
    files, answers = ModelFiles(path, path.name), dict[bytes, Answer]()
    options = {"target": target, "input_shapes": input_shapes, "compiler": "required", "verify": {"enabled": False}}
    asked, forecast = _run(files, options, answers), _run(files, options | {"compiler": "off"}, answers)
    overhead = None
    if times_check and asked.device.before.status == "whole":
        overhead = _seconds(lambda: check(files, parse_options(options))) - _seconds(lambda: _ask_afresh(target, path))
    return Row(asked, forecast, overhead)


def _line(target: str, rows: list[Row]) -> str:
    overheads = [row.check_overhead for row in rows if row.check_overhead is not None]
    cells = [
        f"`{target}`",
        len(rows),
        sum(row.asked.device.before.status == "whole" for row in rows),
        sum(row.asked.answer.status == "whole" for row in rows),
        sum(row.asked.is_right for row in rows),
        sum(row.forecast.is_right for row in rows),
        sum(not row.forecast.is_right and row.forecast.device.after.status == "whole" for row in rows),
        f"{median(overheads):.1f} s" if overheads else "",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--target", action="append", help="only this one")
    parser.add_argument("--time-check", action="store_true", help="also time `check` beside one compile")
    given = parser.parse_args()
    rows = defaultdict(list)
    for folder in given.folders:
        for name, entry in json.loads((folder / "index.json").read_text()).items():
            for target in (target for target in entry["targets"] if target in (given.target or [target])):
                row = measure(folder / name, target, entry.get("input_shapes", {}), given.time_check)
                rows[target].append(row)
                print(
                    f"{name} on {target}: {row.asked.device.before.status} -> {row.asked.answer.status}. Forecast:",
                    f"{row.forecast.device.after.status}, of a result that is {row.forecast.answer.status}",
                    flush=True,
                )
    print(
        '\n| Target | Models | Whole as it is | Whole after | Report right | Forecast right | False "whole" | `check` |'
    )
    print("| --- |" + " ---: |" * 7, *(_line(target, found) for target, found in sorted(rows.items())), sep="\n")


if __name__ == "__main__":
    with _CONNECTIONS:
        main()

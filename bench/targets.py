"""How many models each compiler takes whole: `python -m bench.targets RESULTS.json FOLDER... [--target NAME]`.

A folder's `index.json` gives each model's `targets`, and its `input_shapes` if it needs pinning. Pairs that
RESULTS.json already has are not measured again, so a long run can be made in parts.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from bench.asking import ask
from core.backends.answer import Answer
from core.backends.client import Client, connect
from core.base.files import ModelFiles
from core.options import parse_options
from core.pipeline import check, optimize
from core.report.model import Report
from core.targets.catalog import built_in_targets


@dataclass(frozen=True)
class Row:
    """Each status is the compiler's own, of a file that it was given."""

    target: str
    exported: str
    """As pinned."""
    onnxsim: str | None
    ours: str
    reported: str
    seconds: float
    left: list[str]
    without_compiler: str | None = None
    """Of the file that comes back with `--compiler off`."""
    forecast: str | None = None
    check_overhead: float | None = None
    """Seconds that `check` takes beyond one compile, for a model that is whole as it is."""


_CONNECTIONS = ExitStack()


@cache
def _judge(target: str) -> Client:
    return _CONNECTIONS.enter_context(connect(str(built_in_targets()[target].chip)))


def _ask_afresh(target: str, path: Path) -> Answer:
    with connect(str(built_in_targets()[target].chip)) as compiler:
        return ask(compiler, path)


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _optimized(files: ModelFiles, options: dict[str, Any], answers: dict[bytes, str]) -> tuple[Report, str, float]:
    """The report, what the compiler says of the file that came back, and the seconds that `optimize` took."""
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        outcome = optimize(files, parse_options(options), Path(folder), with_pictures=False)
        seconds = time.perf_counter() - start
        if not outcome.files:
            return outcome.report, "no model", seconds
        path = Path(folder, outcome.files[0])
        if (content := path.read_bytes()) not in answers:
            answers[content] = ask(_judge(options["target"]), path).status
        return outcome.report, answers[content], seconds


def _after_onnxsim(path: Path, target: str, input_shapes: dict[str, list[int]]) -> str:
    with TemporaryDirectory() as folder:
        out, pins = Path(folder, "out.onnx"), [f"{n}:{','.join(map(str, shape))}" for n, shape in input_shapes.items()]
        command = [
            sys.executable,
            "-m",
            "onnxsim",
            str(path),
            str(out),
            *(["--overwrite-input-shape", *pins] * bool(pins)),
        ]
        return "failed" if subprocess.run(command, capture_output=True).returncode else ask(_judge(target), out).status


def measure(path: Path, target: str, input_shapes: dict[str, list[int]], given: argparse.Namespace) -> Row:
    files, answers = ModelFiles(path, path.name), dict[bytes, str]()
    options = {"target": target, "input_shapes": input_shapes, "compiler": "required"}
    report, status, seconds = _optimized(files, options, answers)
    assert report.device
    left = Counter(f"{v.op} ({v.constraint})" for v in report.violations.after)
    has_peer = given.onnxsim and path.suffix == ".onnx"
    row = Row(
        target,
        report.device.before.status,
        _after_onnxsim(path, target, input_shapes) if has_peer else None,
        status,
        report.device.after.status,
        round(seconds, 1),
        [f"{count} {kind}" for kind, count in left.items()],
    )
    if given.forecast:
        report, status, _ = _optimized(files, options | {"compiler": "off", "verify": {"enabled": False}}, answers)
        assert report.device
        row = replace(row, without_compiler=status, forecast=report.device.after.status)
    if given.time_check and row.exported == "whole":
        overhead = _seconds(lambda: check(files, parse_options(options))) - _seconds(lambda: _ask_afresh(target, path))
        row = replace(row, check_overhead=overhead)
    return row


def _whole(statuses: list[str | None]) -> str:
    return str(statuses.count("whole")) if any(statuses) else ""


def _line(target: str, rows: list[Row]) -> str:
    overheads = [row.check_overhead for row in rows if row.check_overhead is not None]
    forecasts = [(row.forecast == "whole", row.without_compiler == "whole") for row in rows if row.forecast]
    cells = {
        "Target": f"`{target}`",
        "Models": len(rows),
        "As exported": _whole([row.exported for row in rows]),
        "After onnxsim": _whole([row.onnxsim for row in rows]),
        "After us": _whole([row.ours for row in rows]),
        "Longest": f"{max(row.seconds for row in rows):.0f} s",
        "Report right": sum((row.reported == "whole") == (row.ours == "whole") for row in rows),
        "Without the compiler": _whole([row.without_compiler for row in rows]),
        "Forecast right": sum(said == found for said, found in forecasts) if forecasts else "",
        'False "whole"': forecasts.count((True, False)) if forecasts else "",
        "`check`": f"{median(overheads):.1f} s" if overheads else "",
    }
    return ", ".join(f"{title}: {cell}" for title, cell in cells.items() if cell != "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--target", action="append", help="only this one")
    parser.add_argument("--onnxsim", action="store_true", help="also ask about what pinned onnxsim makes")
    parser.add_argument("--forecast", action="store_true", help="also run with `--compiler off`")
    parser.add_argument("--time-check", action="store_true", help="also time `check` beside one compile")
    given = parser.parse_args()
    known = json.loads(given.results.read_text()) if given.results.exists() else {}
    rows = defaultdict(list)
    for folder in given.folders:
        for name, entry in json.loads((folder / "index.json").read_text()).items():
            wanted = [] if name.endswith(".onnxtxt") else given.target or entry["targets"]  # Text is for the tests.
            for target in (target for target in entry["targets"] if target in wanted):
                if (pair := f"{name} on {target}") not in known:
                    known[pair] = vars(measure(folder / name, target, entry.get("input_shapes", {}), given))
                    given.results.write_text(json.dumps(known, indent=1))
                rows[target].append(row := Row(**known[pair]))
                print(f"{pair}: {row.exported} -> {row.ours} in {row.seconds} s.", *row.left, flush=True)
    print("", *(_line(target, found) for target, found in sorted(rows.items())), sep="\n")


if __name__ == "__main__":
    with _CONNECTIONS:
        main()

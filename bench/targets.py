"""Measures `check` and `optimize --target` against a vendor's compiler: `python -m bench.targets TARGET...`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from bench import corpus
from bench.compilers import FORMATS, Answer, ask
from core.files import ModelFiles
from core.options import parse_options
from core.pipeline import check, optimize

# Compiled as they are, and then once more with these options.
_PINNED = {
    "ppocr4_det_paddle_op12": {"input_shapes": {"x": [1, 3, 96, 128]}},
    "ppocr_cls_paddle_op11": {"input_shapes": {"x": [1, 3, 48, 192]}},
    "smart_turn_qdq_op18": {"input_shapes": {"input_features": [1, 80, 800]}},
    "minilm": {"input_shapes": {"input_ids": [1, 128]}},
}


@dataclass
class Row:
    name: str
    before: Answer
    after: Answer
    verdict: str
    refused: set[str]
    """The model's op types that the compiler refuses. It may also list ops of its own making."""
    named: set[str]

    @property
    def is_false_alarm(self) -> bool:
        return self.before.takes_whole and bool(self.named)

    @property
    def is_worse(self) -> bool:
        more_refused = sum(self.after.refused.values()) > sum(self.before.refused.values())
        # A model that was left wholly on the CPU has no partition to compare with.
        more_pieces = self.after.partitions > max(self.before.partitions, 1)
        return bool(self.after.error) or more_refused or more_pieces


def measure(target: str, name: str, path: Path, scratch: Path) -> Row | None:
    """None for a model that the compiler cannot read."""
    before = ask(target, path)
    if before.error:
        return None
    files, folder = ModelFiles(path, path.name), Path(mkdtemp(dir=scratch))
    report = check(files, parse_options({"target": target}))
    named = {_bare(op) for violation in report.violations.before for op in (violation.op, *violation.ops) if op}
    outcome = optimize(files, parse_options({"target": target, **_PINNED.get(name, {})}), folder)
    if outcome.failure:
        after = Answer(error=outcome.failure.detail)
    else:
        after = ask(target, folder / outcome.files[0]) if outcome.report.changes else before
    refused = set(before.refused) & set(map(_bare, report.summary.ops))
    return Row(name, before, after, outcome.report.verification.verdict, refused, named)


def _bare(op: str) -> str:
    return op.rsplit(".", 1)[-1]


def _state(answer: Answer) -> str:
    if answer.error:
        return "fails"
    if not answer.refused and not answer.takes_whole:
        return f"wrong by {answer.relative_error:.0%}"
    return "whole" if answer.takes_whole else f"{sum(answer.refused.values())} refused, {answer.partitions} partitions"


def main(target: str, scratch: Path) -> None:
    models = corpus.models(FORMATS[target], scratch)
    if FORMATS[target] == "onnx":
        models["minilm"] = corpus.download("minilm")
    rows = [row for name, path in models.items() if (row := measure(target, name, path, scratch))]
    print("| Target | Model | Before | After | Verdict |\n| --- | --- | --- | --- | --- |")
    for row in (row for row in rows if _state(row.before) != _state(row.after)):
        pinned = ", pinned" if row.name in _PINNED else ""
        print(f"| `{target}` | {row.name}{pinned} | {_state(row.before)} | {_state(row.after)} | {row.verdict} |")
    found, refused = sum(len(row.refused & row.named) for row in rows), sum(len(row.refused) for row in rows)
    print(f"\n{target}: the compiler reads {len(rows)} of {len(models)} models")
    print(f"Refused op types that `check` names, summed over models: {found} of {refused}")
    print("Missed:", {row.name: sorted(row.refused - row.named) for row in rows if row.refused - row.named})
    print(f"Violations on the {sum(row.before.takes_whole for row in rows)} models taken whole:", end=" ")
    print([row.name for row in rows if row.is_false_alarm])
    print("Worse afterwards:", [row.name for row in rows if row.is_worse])
    print("Compile, and differ from the CPU:", {r.name: _state(r.after) for r in rows if "wrong" in _state(r.after)})


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        for chosen in sys.argv[1:] or FORMATS:
            main(chosen, Path(folder))

"""The counts at the head of a report."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from core.graph.model import Model
from core.report.model import OpCount, Summary


@dataclass(frozen=True)
class ModelSize:
    ops: Counter[str]
    bytes: int

    @classmethod
    def of(cls, model: Model, files: Iterable[Path]) -> "ModelSize":
        return cls(count_ops(model), sum(path.stat().st_size for path in set(files)))


def count_ops(model: Model) -> Counter[str]:
    return Counter(name for node in model.nodes() if (name := model.dialect.op_name(node)))


def summarize(before: ModelSize, after: ModelSize) -> Summary:
    return Summary(
        nodes_before=before.ops.total(),
        nodes_after=after.ops.total(),
        bytes_before=before.bytes,
        bytes_after=after.bytes,
        ops={op: OpCount(before=before.ops[op], after=after.ops[op]) for op in sorted(before.ops | after.ops)},
    )

from core.graph.contents import ints_given, ints_in
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Replace
from core.passes.rule import rule

# By op and port: the only rank that it takes.
_NEEDED_RANKS = {op: dict.fromkeys((0, 5, 6), 3) for op in ("LSTM", "GRU", "RNN")} | {"Gemm": {0: 2, 1: 2}}


@rule(
    "inline-if",
    "An If becomes one of its branches if its condition is known, or if the other branch's result could only "
    "make the model fail.",
    ("onnx",),
    refines_shapes=True,
)
def inline_if(node: Node, ops: Dialect) -> Replace | None:
    if not is_op(node, "If"):
        return None
    if known := ints_in(node.input(0)):
        condition, why = bool(known[0]), f"Its condition is always {str(bool(known[0])).lower()}"
    else:
        # PyTorch guards a recurrent layer with tests of its input's rank, of which one outcome cannot run.
        needed = [_needed_rank(value) for value in node.outputs]
        viable = [c for c in (True, False) if not any(needed) or _fits(ops.branch(node, c).outputs, needed)]
        if len(viable) != 1:
            return None
        condition, why = viable[0], "Its other branch gives a rank that the reader of the result refuses"
    branch = ops.branch(node, condition)
    # A branch may give a constant, an outer value or one value twice, and none of those can take the If's names.
    results = [ops.op("Identity", [value], f"{node.name}/result") for value in branch.outputs]
    return Replace(results, why, inlines=branch)


def _fits(values: list[Value], ranks: list[int | None]) -> bool:
    return all(None in (value.rank, rank) or value.rank == rank for value, rank in zip(values, ranks, strict=True))


def _needed_rank(value: Value, depth: int = 0) -> int | None:
    for reader, port in value.uses:
        if reader.graph is not value.graph or reader.domain:
            continue
        if rank := _NEEDED_RANKS.get(reader.op, {}).get(port):
            return rank
        axes = ints_given(reader, "axes", 1) if reader.op == "Unsqueeze" and port == 0 and depth < 3 else None
        if axes and (rank := _needed_rank(reader.output, depth + 1)):
            return rank - len(axes)
    return None

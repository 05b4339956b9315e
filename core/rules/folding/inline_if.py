from collections.abc import Sequence

from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.contents import ints_given, ints_in
from core.graph.graph import Node, Value
from core.graph.proposals import Replace
from core.rules.helpers.inlining import Inliner

# By op and port: the only ranks that it takes. onnxruntime's Gemm also takes a vector as its first operand.
_NEEDED_RANKS: dict[str, dict[int, list[int]]] = {op: {0: [3], 5: [3], 6: [3]} for op in ("LSTM", "GRU", "RNN")}
_NEEDED_RANKS["Gemm"] = {0: [1, 2], 1: [2]}


@rule(
    "inline-if",
    "An If becomes one of its branches if its condition is known, or if the other branch's result could only "
    "make the model fail.",
    stage=Stage.FOLD,
    on=("If", "IF"),
    formats=ONNX_AND_TFLITE,
    refines_shapes=True,
    floats_only=True,
    examples=[
        """g (float[2] x) => (float[2] y) <bool yes = {1}> {
        y = If(yes) <then_branch = a () => (t) { t = Exp(x) }, else_branch = b () => (e) { e = Neg(x) }>
    }""",
        'if_true("exp(a[2, 3])", x[2, 3])',
    ],
)
def inline_if(node: Node, ctx: Context) -> Replace | None:
    if not node.subgraphs:
        return _inline_call(node, ctx)
    if known := ints_in(node.input(0)):
        condition, why = bool(known[0]), f"Its condition is always {str(bool(known[0])).lower()}"
    else:
        # PyTorch guards a recurrent layer with tests of its input's rank, of which one outcome cannot run.
        needed = [_needed_ranks(value) for value in node.outputs]
        viable = [c for c in (True, False) if not any(needed) or _fits(ctx.ops.branch(node, c).outputs, needed)]
        if len(viable) != 1:
            return None
        condition, why = viable[0], "Its other branch gives a rank that the reader of the result refuses"
    branch = ctx.ops.branch(node, condition)
    results = [stand_in(old, new, ctx) for old, new in zip(node.outputs, branch.outputs, strict=True)]
    return Replace(results, why, inlines=branch)


def _inline_call(node: Node, ctx: Context) -> Replace | None:
    """TFLite's branches are subgraphs of their own, which take the operands after the condition."""
    if not (known := ints_in(node.input(0))):
        return None
    branch, inliner = ctx.ops.called_graph(node, f"{'then' if known[0] else 'else'}SubgraphIndex"), Inliner(ctx)
    results = inliner.results_for_caller(inliner.call(branch, node.operands[1:], node.name), node)
    return Replace(results, f"Its condition is always {str(bool(known[0])).lower()}")


def stand_in(old: Value, new: Value, ctx: Context) -> Value:
    """A branch may give a constant, an outer value or one value twice, and none of those can take the If's name."""
    if new.dtype is None and not old.is_output:
        return new  # It may be a sequence, which the Identity of older opsets does not take.
    return ctx.build.op("Identity", [new], f"{old.name}/result")


def _fits(values: list[Value], ranks: list[Sequence[int]]) -> bool:
    return all(
        value.rank is None or not taken or value.rank in taken for value, taken in zip(values, ranks, strict=True)
    )


def _needed_ranks(value: Value, depth: int = 0) -> Sequence[int]:
    """Empty if any will do."""
    for reader, port in value.uses:
        if reader.graph is not value.graph or reader.domain:
            continue
        if ranks := _NEEDED_RANKS.get(reader.op, {}).get(port):
            return ranks
        axes = ints_given(reader, "axes", 1) if reader.op == "Unsqueeze" and port == 0 and depth < 3 else None
        if axes and (later := _needed_ranks(reader.output, depth + 1)):
            return [rank - len(axes) for rank in later]
    return ()

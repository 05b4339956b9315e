from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.accuracy import REGROUPED
from core.graph.contents import ints_given
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, rank_of, type_of


@rule(
    "spell-out-reduction",
    "ReduceL1, ReduceL2, ReduceSumSquare and ReduceLogSum become ReduceSum.",
    on=("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum"),
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["ReduceL1(x[2, 3], axes=[1]) + ReduceL2(x) + ReduceSumSquare(x, axes=[0], keepdims=0)"],
)
def spell_out_reduction(node: Node, ctx: Context) -> Replace:
    f, x = Formula(node, ctx), node.operands[0]
    if type_of(x).kind != "f" or type_of(x).itemsize < 4:
        raise Declined(f"its terms could overflow {x.dtype}")
    terms = x if node.op == "ReduceLogSum" else f("Abs", x) if node.op == "ReduceL1" else f("Mul", x, x)
    total = f.reduce("ReduceSum", terms, reduced_axes(node), bool(node.attrs.get("keepdims", 1)))
    last = {"ReduceL2": "Sqrt", "ReduceLogSum": "Log"}.get(node.op)
    return Replace([f(last, total) if last else total], f"Spelled {node.op} out")


def reduced_axes(node: Node) -> list[int]:
    """Sorted, and not negative."""
    axes, rank = ints_given(node, "axes", 1), rank_of(node.operands[0])
    if axes is None or not rank or (not axes and node.attrs.get("noop_with_empty_axes")):
        raise Declined("its axes are computed, or there are none")
    return sorted({axis % rank for axis in axes or range(rank)})

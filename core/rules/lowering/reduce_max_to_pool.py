import math

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, sizes_of, type_of
from core.rules.helpers.infinities import BECOMES_FINITE, check_is_finite
from core.rules.spelling.spell_out_reduction import reduced_axes


@rule(
    "reduce-max-to-pool",
    "ReduceMax and ReduceMin become a MaxPool over the whole length.",
    on=("ReduceMax", "ReduceMin"),
    formats=ONNX,
    floats_only=True,
    examples=["ReduceMax(x[1, 4, 3, 2], axes=[1])", "ReduceMin(x[2, 3, 4], axes=[0, 2], keepdims=0)"],
)
def reduce_max_to_pool(node: Node, ctx: Context) -> Replace:
    f, x, axes = Formula(node, ctx), node.operands[0], reduced_axes(node)
    shape = sizes_of(x)
    if type_of(x).kind != "f":
        raise Declined(f"MaxPool takes no {x.dtype}")
    check_is_finite(x, ctx, BECOMES_FINITE)
    length = math.prod(shape[axis] for axis in axes)
    if axes == list(range(axes[0], axes[-1] + 1)):
        outer, inner = math.prod(shape[: axes[0]]), math.prod(shape[axes[-1] + 1 :])
    else:
        x = f.transpose(x, sorted(range(len(shape)), key=lambda axis: axis in axes))
        outer, inner = math.prod(shape) // length, 1
    x = f.reshape(x, (1, outer, length, inner) if inner > 1 else (1, outer, 1, length))
    window = [length, 1] if inner > 1 else [1, length]
    if node.op == "ReduceMin":
        result = f("Mul", f("MaxPool", f("Mul", x, -1), kernel_shape=window), -1)
    else:
        result = f("MaxPool", x, kernel_shape=window)
    return Replace([f.reshape(result, sizes_of(node.output))], f"Pooled over {length} elements")

import math

import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.formula import Formula
from core.rules.helpers.norms import Root, divided_by_root, root_at

_SMALLEST_DIVISOR = 2.0**-13
"""The next power of two below is the last that float16 holds in full."""
_MARK = "/Unit"
"""In the name of each square that this rule makes, so that it does not rewrite its own result."""


@rule(
    "scale-norm-operand",
    "The root in a spelt-out norm of any kind squares its operand divided by its largest magnitude, and is multiplied "
    "by that afterwards. So no square overflows float16, and no epsilon underflows.",
    on=(Operation.SQRT, Operation.POW, "RSQRT", Operation.DIV, Operation.MUL),
    after=("centre-variance", "rms-norm-to-op", "drop-scale-before-norm"),
    formats=ONNX_AND_TFLITE,
    bound=REGROUPED,
    floats_only=True,
    examples=[
        "x[2, 5] / sqrt(mean(x**2, [-1]) + 1e-12)",
        "RSQRT(mean(squared_difference(x[2, 4, 3], mean(x, [1, 2])), [1, 2]) + 1e-3)",
    ],
)
def scale_norm_operand(node: Node, ctx: Context) -> Replace | None:
    """sqrt(mean(x²) + e)  ->  s * sqrt(mean((x / s)²) + e / s²), where s is max(|x|)"""
    dividend, root = divided_by_root(node, ctx) or (None, root_at(node, ctx))
    if root is None or _MARK in root.square.name or not root.reduction.keeps_axes:
        return None
    # Where the root only divides its own operand, the whole norm is rewritten, and no large root is ever computed.
    if dividend and dividend is not root.operand:
        return None
    if not dividend and _divides_its_operand(node, root, ctx):
        return None
    build, name = ctx.build, node.name

    def apply(operation: Operation, a: Value | float, b: Value | float, suffix: str = "") -> Value:
        first, second = (v if isinstance(v, Value) else build.constant(v, np.float32, f"{name}/number") for v in (a, b))
        return build.binary(operation, first, second, node, f"{name}{suffix}/{operation.title()}", is_last=False)

    x = root.operand or apply(Operation.SUB, root.square.operands[0], root.square.operands[1])
    least = max(math.sqrt(root.epsilon), _SMALLEST_DIVISOR)
    size = apply(Operation.MAX, _largest_magnitude(x, root, ctx), least)
    unit = apply(Operation.DIV, x, size)
    total = build.reduce(root.reduce, apply(Operation.MUL, unit, unit, _MARK), root.reduction, f"{name}/Reduce")
    if root.guard and (operation := ctx.ops.operation(root.guard)):
        share = apply(Operation.DIV, least, size)
        total = apply(
            operation, total, apply(Operation.MUL, apply(Operation.MUL, share, root.epsilon / least**2), share)
        )
    if dividend:
        unit_root = (
            build.typed_op("SQRT", [total], f"{name}/Sqrt", total.shape, total)
            if node.op.isupper()
            else build.op("Sqrt", [total], f"{name}/Sqrt")
        )
        result = build.binary(Operation.DIV, unit, unit_root, node, f"{name}/Div")
    else:
        unit_root = build.rebuild(node, [total, *node.inputs[1:]], node.output.shape, f"{name}/Root")
        result = apply(Operation.DIV if root.is_reciprocal else Operation.MUL, unit_root, size)
    return Replace([result], "Squared its operand as a share of its largest magnitude")


def _divides_its_operand(node: Node, root: Root, ctx: Context) -> bool:
    later = [*node.output.readers, *(r for reader in node.output.readers for v in reader.outputs for r in v.readers)]
    return any(not each.is_sink and divided_by_root(each, ctx) == (root.operand, root) for each in later)


def _largest_magnitude(x: Value, root: Root, ctx: Context) -> Value:
    reduce = root.reduce
    if reduce.op.startswith("Reduce"):
        f = Formula(reduce, ctx)
        return f.reduce("ReduceMax", f("Abs", x), root.reduction.axes)
    inputs = [ctx.build.typed_op("ABS", [x], f"{reduce.name}/Abs", x.shape, x), reduce.operands[1]]
    return ctx.build.op("REDUCE_MAX", inputs, f"{reduce.name}/Max", reduce, keepDims=True)

import math

from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Replace
from core.passes.matching import FIRST_NUMPY_OPSET, is_number, only_reader, other_operand, scaled, uniform_number
from core.passes.rule import rule

_FIRST_OPSET = 14


@rule(
    "fuse-hard-swish",
    "`x * clip(x + 3, 0, 6) / 6` becomes HardSwish from opset 14 on, and `x * HardSigmoid(x)` before it.",
    ("onnx",),
    bound=REGROUPED,
)
def fuse_hard_swish(node: Node, ops: Dialect) -> Replace | None:
    if not is_op(node, "Clip", "HardSigmoid") or node.output.dtype != "float32" or ops.opset < FIRST_NUMPY_OPSET:
        return None
    reader = only_reader(node.output)
    if reader is None:
        return None
    if node.op == "HardSigmoid":
        x, alpha = node.operands[0], node.attrs.get("alpha", 0.2)
        is_swish = (
            isinstance(alpha, float) and math.isclose(alpha, 1 / 6, rel_tol=1e-6) and node.attrs.get("beta", 0.5) == 0.5
        )
        if ops.opset >= _FIRST_OPSET and is_swish and _multiplies(reader, node.output, x):
            return Replace([ops.op("HardSwish", [x], f"{reader.name}/HardSwish")], "Fused into HardSwish", at=reader)
        return None
    if (source := _clipped_plus_three(node)) is None:
        return None
    gate = ops.op("HardSigmoid", [source], f"{node.name}/HardSigmoid", alpha=1 / 6, beta=0.5)
    if scaled(reader.output, 1 / 6) is node.output:
        return Replace([gate], "Fused into HardSigmoid", at=reader)
    last = only_reader(reader.output) if _multiplies(reader, node.output, source) else None
    if last is None or scaled(last.output, 1 / 6) is not reader.output:
        return None
    return Replace([ops.op("Mul", [source, gate], f"{last.name}/Mul")], "Fused into HardSigmoid and Mul", at=last)


def _multiplies(node: Node, value: Value, by: Value) -> bool:
    return is_op(node, "Mul") and other_operand(node, value) is by


def _clipped_plus_three(clip: Node) -> Value | None:
    bounds = [clip.attrs.get(name, uniform_number(clip.input(port))) for port, name in ((1, "min"), (2, "max"))]
    add = clip.operands[0].producer
    if bounds != [0, 6] or add is None or not is_op(add, "Add"):
        return None
    return next((x for x in add.operands if is_number(other_operand(add, x), 3, x)), None)

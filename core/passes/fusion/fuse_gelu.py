import math

from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Declined, NeedsOpset, Replace
from core.passes.matching import is_number, only_reader, other_operand, scaled
from core.passes.rule import rule

_FIRST_OPSET = 20


@rule("fuse-gelu", "The Erf and Tanh spellings of Gelu become Gelu, from opset 20 on.", ("onnx",), bound=REGROUPED)
def fuse_gelu(node: Node, ops: Dialect) -> Replace | None:
    return _fuse(node, ops) if ops.opset >= _FIRST_OPSET else None


@rule(
    "erf-to-gelu",
    "The Erf spelling of Gelu becomes Gelu, and the opset is raised to 20 for it.",
    ("onnx",),
    bound=REGROUPED,
)
def erf_to_gelu(node: Node, ops: Dialect) -> Replace | None:
    return _fuse(node, ops) if is_op(node, "Erf") else None


def _fuse(node: Node, ops: Dialect) -> Replace | None:
    """0.5 * x * (1 + erf(x / √2)), or (1 + tanh(√(2/π) * (x + 0.044715 * x³))), with the factors in any order"""
    if not is_op(node, "Erf", "Tanh"):
        return None
    x = _erf_argument(node.operands[0]) if node.op == "Erf" else _tanh_argument(node.operands[0])
    plus_one = only_reader(node.output)
    if x is None or plus_one is None or not is_op(plus_one, "Add"):
        return None
    last = _product_with_half(plus_one.output, x) if is_number(other_operand(plus_one, node.output), 1, x) else None
    if last is None:
        return None
    check_precision(other_operand(plus_one, node.output))
    if ops.opset < _FIRST_OPSET:
        raise NeedsOpset(_FIRST_OPSET)
    gelu = ops.op("Gelu", [x], f"{last.name}/Gelu", like=last, approximate="tanh" if node.op == "Tanh" else None)
    return Replace([gelu], f"Fused the pattern around {node.op} into Gelu", at=last)


def check_precision(constant: Value) -> None:
    if constant.dtype == "float64":
        raise Declined("Gelu is defined with float32 constants, so it is less exact than this pattern in float64")


def _erf_argument(value: Value) -> Value | None:
    return scaled(value, math.sqrt(0.5))


def _tanh_argument(value: Value) -> Value | None:
    inner = scaled(value, math.sqrt(2 / math.pi))
    if inner is None or inner.producer is None or not is_op(inner.producer, "Add"):
        return None
    for x in inner.producer.operands:
        cube = scaled(other_operand(inner.producer, x), 0.044715)
        if cube is not None and _power_of(cube, x) == 3:
            return x
    return None


def _power_of(value: Value, x: Value, depth: int = 0) -> int:
    """0 if the value is no small power of x."""
    node = value.producer
    if value is x or node is None or depth == 2:
        return int(value is x)
    if is_op(node, "Pow") and node.operands[0] is x:
        return next((power for power in (2, 3) if is_number(node.operands[1], power, x)), 0)
    powers = [_power_of(operand, x, depth + 1) for operand in node.operands] if is_op(node, "Mul") else [0]
    return sum(powers) if all(powers) else 0


def _product_with_half(gate: Value, x: Value) -> Node | None:
    """The node whose result is `0.5 * x * gate`."""
    first = only_reader(gate)
    if first is None or not is_op(first, "Mul", "Div"):
        return None
    if is_op(first, "Mul") and scaled(other_operand(first, gate), 0.5) is x:
        return first
    second = only_reader(first.output)
    if second is None:
        return None
    if is_op(first, "Mul") and other_operand(first, gate) is x:
        return second if scaled(second.output, 0.5) is first.output else None
    halved = scaled(first.output, 0.5) is gate
    return second if halved and is_op(second, "Mul") and other_operand(second, first.output) is x else None

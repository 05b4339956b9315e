from core.graph.contents import ints_given
from core.graph.dialect import Dialect
from core.graph.editor import can_take_name
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Replace
from core.graph.shapes import same_shape
from core.graph.vocabulary import Kind
from core.passes.matching import stretches, uniform_number
from core.passes.rule import rule

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}
_FIRST_DROPOUT_WITHOUT_IS_TEST_OPSET = 7


@rule(
    "remove-no-ops",
    "Removes nodes that give back their operand: reshapes and transposes, and in ONNX also Identity, Cast, Dropout, "
    "Slice, Pad, Expand, Tile, Concat, Split, Where and arithmetic with 0 or 1.",
)
def remove_no_ops(node: Node, ops: Dialect) -> Replace | None:
    if not node.outputs or not node.input(0) or any(value.uses for value in node.outputs[1:]):
        return None
    same = _unmoved(node, ops) or (_onnx_no_op(node, ops) if ops.opset and not node.domain else None)
    if same is None or (node.output.is_output and not can_take_name(same, node.output)):
        return None
    return Replace([same, *[None] * len(node.outputs[1:])], "It gives back its operand")


def _unmoved(node: Node, ops: Dialect) -> Value | None:
    data, kind = node.operands[0], ops.kind(node)
    if kind is Kind.TRANSPOSE and (permutation := ops.permutation(node)) is not None:
        return data if permutation == sorted(permutation) else None
    return data if kind is Kind.RESHAPE and same_shape(data.shape, node.output.shape) else None


def _onnx_no_op(node: Node, ops: Dialect) -> Value | None:
    data, result = node.operands[0], node.output
    if node.op in _NEUTRAL and len(node.operands) == 2:
        a, b = node.operands
        if node.op == "Pow" and (a.dtype is None or a.dtype.kind != "f"):
            return None  # Runtimes take a power of integers through floats, which rounds large ones.
        for x, neutral in [(a, b), (b, a)] if node.op in ("Add", "Mul") else [(a, b)]:
            if neutral.constant and uniform_number(neutral) == _NEUTRAL[node.op] and not stretches(neutral, x):
                return x
    if node.op == "Where" and len(node.operands) == 3 and (choice := uniform_number(data)) is not None:
        chosen = node.operands[1 if choice else 2]
        return chosen if same_shape(chosen.shape, result.shape) else None
    return data if _changes_nothing(node, ops) else None


def _changes_nothing(node: Node, ops: Dialect) -> bool:
    data, result = node.operands[0], node.output
    if is_op(node, "Cast", "CastLike"):
        return data.dtype is not None and result.dtype is not None and data.dtype == result.dtype
    if is_op(node, "Concat", "Sum", "Max", "Min", "Mean", "Split"):
        return len(node.outputs) == 1 and (len(node.inputs) == 1 or node.op == "Split")
    if is_op(node, "Dropout"):
        is_test = ops.opset >= _FIRST_DROPOUT_WITHOUT_IS_TEST_OPSET or node.attrs.get("is_test") == 1
        return is_test and (node.input(2) is None or uniform_number(node.input(2)) == 0)
    if is_op(node, "Pad"):
        pads = ints_given(node, "pads", 1)
        return bool(pads) and not any(pads or ())
    if is_op(node, "Slice") and ((steps := ints_given(node, "steps", 4)) is None or set(steps) - {1}):
        return False
    return is_op(node, "Identity") or (is_op(node, "Slice", "Expand", "Tile") and same_shape(data.shape, result.shape))

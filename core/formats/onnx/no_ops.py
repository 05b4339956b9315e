"""The ONNX nodes that give back an operand."""

from core.graph.contents import ints_given, uniform_number
from core.graph.graph import Node, Value
from core.graph.shapes import same_shape, stretches

_FIRST_DROPOUT_WITHOUT_IS_TEST_OPSET = 7
_NEUTRAL_TRUTH = {"And": True, "Or": False, "Xor": False}
MAY_RETURN_AN_OPERAND = frozenset(
    (*_NEUTRAL_TRUTH, "Where", "Cast", "CastLike", "Concat", "Sum", "Max", "Min", "Mean", "Split", "Dropout", "Pad")
) | {"Identity", "Slice", "Expand", "Tile"}


def returned_operand(node: Node, opset: int) -> Value | None:
    if node.op in _NEUTRAL_TRUTH and len(node.operands) == 2:
        for x, other in (node.operands, node.operands[::-1]):
            if uniform_number(other) == _NEUTRAL_TRUTH[node.op] and not stretches(other.shape, x.shape):
                return x
    if node.op == "Where" and len(node.operands) == 3 and (choice := uniform_number(node.operands[0])) is not None:
        chosen = node.operands[1 if choice else 2]
        return chosen if same_shape(chosen.shape, node.output.shape) else None
    return node.operands[0] if _changes_nothing(node, opset) else None


def _changes_nothing(node: Node, opset: int) -> bool:
    data, result = node.operands[0], node.output
    if node.op in ("Cast", "CastLike"):
        return data.dtype is not None and result.dtype is not None and data.dtype == result.dtype
    if node.op in ("Concat", "Sum", "Max", "Min", "Mean", "Split"):
        return len(node.outputs) == 1 and (len(node.inputs) == 1 or node.op == "Split")
    if node.op == "Dropout":
        is_test = opset >= _FIRST_DROPOUT_WITHOUT_IS_TEST_OPSET or node.attrs.get("is_test") == 1
        return is_test and (node.input(2) is None or uniform_number(node.input(2)) == 0)
    if node.op == "Pad":
        pads = ints_given(node, "pads", 1)
        return bool(pads) and not any(pads or ())
    if node.op == "Slice" and ((steps := ints_given(node, "steps", 4)) is None or set(steps) - {1}):
        return False
    return node.op == "Identity" or (node.op in ("Slice", "Expand", "Tile") and same_shape(data.shape, result.shape))

"""How an operator can break its definition. The schema lets any of them have any tensors."""

import math

from core.formats.tflite.ops import ELEMENTWISE, POINTWISE
from core.formats.tflite.roles import RESHAPING
from core.formats.tflite.tensors import quantization_of
from core.graph.contents import ints_in
from core.graph.graph import Node, Value
from core.graph.shapes import NUMPY, BroadcastError, is_static, output_shape, show

_OPERAND_COUNTS = {
    **dict.fromkeys((*POINTWISE, "SQUEEZE", "SHAPE"), (1,)),
    **dict.fromkeys(ELEMENTWISE, (2,)),
    **dict.fromkeys(("EXPAND_DIMS", "TRANSPOSE", "TILE", "BROADCAST_TO", "MEAN", "GATHER", "GATHER_ND"), (2,)),
    "RESHAPE": (1, 2),
    "SELECT_V2": (3,),
    "STRIDED_SLICE": (4,),
    "ADD_N": range(2, 2**31),
}
GIVE_ONE_RESULT = frozenset(_OPERAND_COUNTS)
_TAKE_INTEGER_LISTS = (
    "EXPAND_DIMS",
    "TRANSPOSE",
    "TILE",
    "BROADCAST_TO",
    "MEAN",
    "GATHER",
    "GATHER_ND",
    "STRIDED_SLICE",
)
_KEEP_ELEMENTS = (*POINTWISE, *RESHAPING, "TRANSPOSE")


def why_malformed(node: Node) -> str | None:
    if fault := next(filter(None, map(_why_tensor_malformed, (*node.operands, *node.outputs))), None):
        return fault
    if node.domain or node.op not in _OPERAND_COUNTS:
        return None
    if len(node.operands) not in _OPERAND_COUNTS[node.op] or node.inputs[: len(node.operands)] != node.operands:
        return f"has {len(node.operands)} operands, or lacks one"
    if len(node.outputs) != 1 or not node.output.name:
        return "does not have one output"
    if node.op in _TAKE_INTEGER_LISTS and any(v.dtype is None or v.dtype.kind not in "iu" for v in node.operands[1:]):
        return "has an operand that must be integers, and is not"
    return _why_shapes_disagree(node)


def _why_tensor_malformed(value: Value) -> str | None:
    found = quantization_of(value)
    if found is None:
        return None
    if not all(0 <= scale < math.inf for scale in found.scales) or len(found.zero_points) != len(found.scales):
        return f"has the tensor {value.name!r}, whose scales or zero points are not valid"
    if found.axis is not None and not 0 <= found.axis < (value.rank or 0):
        return f"has the tensor {value.name!r}, which is quantized along an axis that it lacks"
    return None


def _why_shapes_disagree(node: Node) -> str | None:
    shapes, result = [value.shape for value in node.operands], node.output.shape
    if any(isinstance(dim, int) and dim >= 2**31 for dim in result or ()):
        return f"gives {show(result)}, and a size has 32 bits"
    if node.op in (*ELEMENTWISE, "ADD_N"):
        try:
            output_shape([shape or () for shape in shapes], NUMPY)
        except BroadcastError:
            return "has operands whose shapes do not go together"
    if (data := shapes[0]) is None:
        return None
    loses_elements = is_static(data) and is_static(result) and math.prod(data) != math.prod(result)
    loses_axes = result is not None and len(result) < len(data)
    if (node.op in _KEEP_ELEMENTS and loses_elements) or (node.op == "BROADCAST_TO" and loses_axes):
        return f"states that it turns {show(data)} into {show(result)}"
    if node.op == "STRIDED_SLICE" and len(set(shapes[1:])) > 1:
        return "has bounds of different lengths"
    if node.op == "GATHER_ND" and not shapes[1]:
        return "has indices without an axis"
    axes = {"MEAN": ints_in(node.input(1)) or [], "GATHER": [node.attrs.get("axis", 0)]}.get(node.op, [])
    return None if all(-len(data) <= axis < len(data) for axis in axes) else f"names an axis that {show(data)} lacks"

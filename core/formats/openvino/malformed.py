"""How a layer can break its definition, beyond what the reader refuses."""

import math

from core.formats.openvino.ops import RESHAPING
from core.graph.graph import Node
from core.graph.shapes import is_static, show

_OPERAND_COUNTS = {
    **dict.fromkeys(("Convert", "ShapeOf"), (1,)),
    **dict.fromkeys(("Reshape", "Unsqueeze", "Transpose", "MatMul", "Convolution", "GroupConvolution"), (2,)),
    "Squeeze": (1, 2),
    "Broadcast": (2, 3),
    "FakeQuantize": (5,),
}
_KEEP_ELEMENTS = (*RESHAPING, "Convert", "Transpose")


def why_malformed(node: Node) -> str | None:
    if node.domain or node.op not in _OPERAND_COUNTS:
        return None
    if len(node.inputs) not in _OPERAND_COUNTS[node.op] or len(node.outputs) != 1:
        return f"has {len(node.inputs)} input ports and {len(node.outputs)} output ports"
    before, after = node.operands[0].shape, node.output.shape
    if node.op in _KEEP_ELEMENTS and is_static(before) and is_static(after) and math.prod(before) != math.prod(after):
        return f"states that it turns {show(before)} into {show(after)}"
    return None

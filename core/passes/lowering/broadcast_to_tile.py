import numpy as np

from core.graph.dialect import Dialect
from core.graph.graph import Node, is_op
from core.graph.proposals import Declined, Replace
from core.graph.shapes import is_static, pad_left
from core.passes.rule import rule


@rule("broadcast-to-tile", "BROADCAST_TO becomes TILE.", ("tflite",))
def broadcast_to_tile(node: Node, ops: Dialect) -> Replace | None:
    if not is_op(node, "BROADCAST_TO"):
        return None
    value, shape = node.operands[0], node.output.shape
    if not is_static(shape) or not is_static(value.shape) or not node.operands[1].constant or 0 in shape:
        raise Declined("how far it stretches is known only at run time; pin the shapes with `input_shapes`")
    held = pad_left(value.shape, len(shape))
    multiples = [size if dim == 1 else 1 for dim, size in zip(held, shape, strict=True)]
    if held != value.shape:
        value = ops.reshape(value, held, f"{node.name}/Reshape")
    inputs = [value, ops.constant(multiples, np.int32, f"{node.name}/multiples")]
    return Replace([ops.op("TILE", inputs, node.name, shape=shape, like=node.output)], f"Tiled it {multiples} times")

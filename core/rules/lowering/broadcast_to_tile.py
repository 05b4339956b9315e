from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.shapes import (
    is_static,
    pad_left,
)


@rule(
    "broadcast-to-tile",
    "BROADCAST_TO becomes TILE, and Expand becomes Tile.",
    on=Operation.BROADCAST,
    formats=ONNX_AND_TFLITE,
    examples=["broadcast(x[1, 3], [2, 4, 3])"],
)
def broadcast_to_tile(node: Node, ctx: Context) -> Replace:
    value, shape = node.operands[0], node.output.shape
    if not is_static(shape) or not is_static(value.shape) or not node.operands[1].constant or 0 in shape:
        raise Declined("how far it stretches is known only at run time; pin the shapes with `input_shapes`")
    held = pad_left(value.shape, len(shape))
    multiples = [size if dim == 1 else 1 for dim, size in zip(held, shape, strict=True)]
    if held != value.shape:
        value = ctx.build.reshape(value, held, f"{node.name}/Reshape")
    return Replace([ctx.build.tile(value, multiples, node.name)], f"Tiled it {multiples} times")

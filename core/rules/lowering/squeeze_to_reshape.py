from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace


@rule(
    "squeeze-to-reshape",
    "SQUEEZE and EXPAND_DIMS become RESHAPE.",
    on=("SQUEEZE", "EXPAND_DIMS"),
    formats=TFLITE,
    examples=["SQUEEZE(x[n, 1, 3], squeezeDims=[1])", "EXPAND_DIMS(x[2, 3], [1])"],
)
def squeeze_to_reshape(node: Node, ctx: Context) -> Replace | None:
    if ctx.ops.operation(node) is not Operation.RESHAPE:
        return None
    shape = node.output.shape
    if shape is None or not (result := ctx.build.single_reshape(node.operands[0], shape, node.name, like=node)):
        raise Declined("no RESHAPE gives its result for every size; pin the shapes with `input_shapes`")
    return Replace([result], "Named the result's shape")

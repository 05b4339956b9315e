import numpy as np

from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
    only_reader,
)
from core.engine.rule import ONNX, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.operations import LAYOUT, Operation
from core.graph.proposals import Replace
from core.rules.helpers.affine import affine_of, fits
from core.rules.helpers.layer import Layer

_MOST_LAYOUT_STEPS = 3


@rule(
    "fuse-scale-into-matmul",
    "A constant factor goes into the weights of the MatMul before it and into its bias. A single number also goes "
    "past reshapes and transposes, as the scale of attention does.",
    on=(Operation.MUL, Operation.DIV),
    stage=Stage.FUSE,
    after=("fuse-scale-and-bias",),
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[
        "(MatMul(x[2, 5, 3], w[3, 4]) + w2[4]) * w3[4]",
        "transpose(reshape(MatMul(x[2, 5, 3], w[3, 4]), [2, 5, 2, 2]), [0, 2, 1, 3]) * 0.35",
    ],
)
def fuse_scale_into_matmul(node: Node, ctx: Context) -> Replace | None:
    computed = [value for value in node.operands if not value.constant]
    if len(computed) != 1:
        return None
    value, layouts = computed[0], []
    while only_reader(value) and value.producer and ctx.ops.operation(value.producer) in LAYOUT:
        layouts.append(value.producer)
        value = value.producer.operands[0]
    add = feeds_only(value, "Add")
    matmul = next(filter(None, (feeds_only(found, "MatMul") for found in (add.operands if add else [value]))), None)
    layer = Layer.of(matmul) if len(layouts) <= _MOST_LAYOUT_STEPS else None
    if layer is None or len(layer.weights.shape) != 2 or not (affine := affine_of(node, ctx.ops)):
        return None
    per_column = affine.along(-1, layer.outputs) if affine.x.rank and affine.scale is not None else None
    if per_column is None or (scale := per_column.scale) is None or (layouts and np.ptp(scale)):
        return None
    bias = affine_of(add, ctx.ops)
    shift = None if bias is None or bias.shift is None else bias.shift * scale
    if (add and shift is None) or not fits(shift, value) or not layer.can_take(scale):
        return None
    result = layer.rebuilt(layer.node.operands[0], layer.scaling_outputs(scale), None, ctx)
    assert result is not None and value.dtype is not None
    if add and shift is not None:
        result = ctx.build.binary(
            Operation.ADD, result, ctx.build.constant(shift, value.dtype, f"{add.name}/bias"), add, add.name
        )
    for layout in reversed(layouts):
        result = ctx.build.rebuild(layout, [result, *layout.inputs[1:]], layout.output.shape, layout.name)
    return Replace([result], f"Took it into the weights of MatMul {layer.node.name!r}")

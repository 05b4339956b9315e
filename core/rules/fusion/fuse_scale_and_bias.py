from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
    only_reader,
)
from core.engine.rule import ONNX, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, is_op
from core.graph.operations import ARITHMETIC
from core.graph.proposals import Replace
from core.graph.tensor import Array
from core.rules.helpers.affine import affine_of, plus, times
from core.rules.helpers.layer import Layer
from core.rules.helpers.regrouping import check_last_term_survives, is_large

_LAYERS = ("Conv", "ConvTranspose", "Gemm")


@rule(
    "fuse-scale-and-bias",
    "BatchNormalization, and a constant scale or bias for each channel, go into the weights of the Conv, "
    "ConvTranspose or Gemm before them, or of the Conv after them.",
    stage=Stage.FUSE,
    on=(*ARITHMETIC, "BatchNormalization", "Conv"),
    after=("fuse-gemm", "fuse-instance-norm", "fuse-pad-into-conv", "fuse-rms-norm"),
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["Conv(x[1, 2, 5], w[3, 2, 3]) * w2[3, 1] + w3[3, 1]", "Conv(x[1, 2, 5] * w[2, 1], w2[3, 2, 3])"],
)
def fuse_scale_and_bias(node: Node, ctx: Context) -> Replace | None:
    if is_op(node, "Conv"):
        return _from_before(node, ctx)
    if not any(feeds_only(value, *_LAYERS) for value in node.operands[:2]) or not (affine := affine_of(node, ctx.ops)):
        return None
    layer = Layer.of(feeds_only(affine.x, *_LAYERS))
    per_channel = layer and affine.along(1, layer.outputs)
    if layer is None or not per_channel or not layer.can_take(per_channel.scale):
        return None
    scale, shift = per_channel.scale, per_channel.shift
    scaled_bias = None if layer.bias is None else times(layer.bias, scale)
    if shift is not None and (is_large(shift) or is_large(scaled_bias)):
        return None
    check_last_term_survives(scaled_bias, shift, layer.weights.dtype)
    bias = plus(scaled_bias, shift)
    fused = layer.rebuilt(layer.node.operands[0], None if scale is None else layer.scaling_outputs(scale), bias, ctx)
    return Replace([fused], f"Took it into the weights of {layer.node.op} {layer.node.name!r}") if fused else None


def _from_before(conv: Node, ctx: Context) -> Replace | None:
    """conv(x * scale + shift), where zero padding would not be shifted too"""
    before = conv.operands[0].producer if only_reader(conv.operands[0]) else None
    affine = affine_of(before, ctx.ops)
    layer = Layer.of(conv) if affine else None
    if before is None or affine is None or layer is None:
        return None
    groups, (_, per_group, *_) = layer.groups, layer.weights.shape
    per_channel = affine.along(1, groups * per_group)
    is_padded = any(conv.attrs.get("pads", ())) or conv.attrs.get("auto_pad", b"").startswith(b"SAME")
    if per_channel is None or (is_padded and per_channel.shift is not None):
        return None
    if is_large(per_channel.shift) or not layer.can_take(per_channel.scale):
        return None  # A large mean must be subtracted before the sum, or the sum loses precision.

    def by_input(weights: Array, numbers: Array) -> Array:
        return (
            weights.reshape(groups, layer.outputs // groups, per_group, -1) * numbers.reshape(groups, 1, -1, 1)
        ).reshape(weights.shape)

    scale, shift = per_channel.scale, per_channel.shift
    added = None if shift is None else by_input(layer.weights.array(), shift).reshape(layer.outputs, -1).sum(1)
    check_last_term_survives(added, layer.bias, layer.weights.dtype)
    fused = layer.rebuilt(
        affine.x, None if scale is None else lambda w: by_input(w, scale), plus(layer.bias, added), ctx
    )
    return Replace([fused], f"Took {before.op} {before.name!r} into its weights") if fused else None

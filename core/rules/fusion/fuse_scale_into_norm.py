from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
    has_plain_attributes,
)
from core.engine.rule import ONNX, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.operations import ARITHMETIC
from core.graph.proposals import Replace
from core.rules.helpers.affine import affine_of, fits, floats_in, plus, times
from core.rules.helpers.regrouping import check_last_term_survives, is_large, is_moderate_scale

_CHANNEL_AXES = {"InstanceNormalization": 1, "BatchNormalization": 1, "LayerNormalization": -1}


@rule(
    "fuse-scale-into-norm",
    "A constant scale or bias for each channel goes into those of the batch, instance or layer norm before it.",
    on=ARITHMETIC,
    stage=Stage.FUSE,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["InstanceNormalization(x[2, 3, 5], w[3], w2[3]) * w3[3, 1]", "LayerNormalization(x[2, 5], w[5]) + w2[5]"],
)
def fuse_scale_into_norm(node: Node, ctx: Context) -> Replace | None:
    norm = next(filter(None, (feeds_only(value, *_CHANNEL_AXES) for value in node.operands)), None)
    if norm is None or not has_plain_attributes(norm) or not (affine := affine_of(node, ctx.ops)):
        return None
    gain, bias, result = floats_in(norm.input(1)), floats_in(norm.input(2)), norm.output
    if (
        gain is None
        or gain.ndim != 1
        or (norm.input(2) and (bias is None or bias.shape != gain.shape))
        or (result.rank or 0) < 2
    ):
        return None
    if not (per_channel := affine.along(_CHANNEL_AXES[norm.op], gain.size)) or not is_moderate_scale(per_channel.scale):
        return None
    scaled_bias = None if bias is None else times(bias, per_channel.scale)
    weights = [times(gain, per_channel.scale), plus(scaled_bias, per_channel.shift)]
    if is_large(per_channel.shift) or is_large(scaled_bias) or not all(fits(part, result) for part in weights):
        return None
    dtype = norm.operands[1].dtype
    assert dtype is not None
    check_last_term_survives(scaled_bias, per_channel.shift, dtype)
    constants = [ctx.build.constant(part, dtype, f"{norm.name}/weights") for part in weights if part is not None]
    fused = ctx.build.rebuild(norm, [norm.operands[0], *constants, *norm.inputs[3:]], result.shape, norm.name)
    return Replace([fused], f"Took it into the weights of {norm.op} {norm.name!r}")

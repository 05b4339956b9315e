"""Norms as exporters spell them out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
    only_reader,
    other_operand,
)
from core.engine.patterns import Anything, Number, Pattern, of
from core.engine.rule import ONNX, Example, Stage, rule
from core.formats.onnx.ops import FIRST_NUMPY_OPSET, FIRST_RMS_NORM_OPSET
from core.graph.accuracy import REGROUPED
from core.graph.contents import uniform_number
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation, Reduction
from core.graph.proposals import Declined, Replace
from core.graph.shapes import (
    is_static,
    stretches,
)

_FIRST_LAYER_NORM_OPSET = 17
_MOST_ONES = 4096
"""A longer scale of ones would take more bytes than the nodes that the fusion removes."""

_X, _EPSILON = Anything(), Number()
_MEAN = of(Operation.REDUCE_MEAN, _X)
_CENTRED = _X - _MEAN
_VARIANCE = of(Operation.REDUCE_MEAN, _CENTRED**2)
_NORM = _CENTRED / of(Operation.SQRT, _VARIANCE + _EPSILON)
_MEAN_SQUARE = of(Operation.REDUCE_MEAN, _X**2)
_RMS_NORM = _X / of(Operation.SQRT, _MEAN_SQUARE + _EPSILON)
_EXAMPLE = "d = x[2, 3, 4, 5] - mean(x, {0}); d / sqrt(mean(d**2, {0}) + 1e-5)"


@dataclass(frozen=True)
class _Normalization:
    x: Value
    first_axis: int
    """It reduces this axis and all after it."""
    epsilon: float


@rule(
    "fuse-layer-norm",
    "A spelt-out layer norm becomes LayerNormalization, from opset 17 on.",
    on=Operation.DIV,
    stage=Stage.FUSE,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[_EXAMPLE.format([-1]) + " * w[5] + w2[5]"],
)
def fuse_layer_norm(node: Node, ctx: Context) -> Replace | None:
    found = _match(node, _NORM, [_MEAN, _VARIANCE], ctx.ops) if ctx.ops.has_opset(_FIRST_LAYER_NORM_OPSET) else None
    return _with_weights("LayerNormalization", node, found, ("Mul", "Add"), ctx) if found else None


@rule(
    "fuse-rms-norm",
    "A spelt-out RMS norm becomes RMSNormalization, from opset 23 on.",
    on=Operation.DIV,
    stage=Stage.FUSE,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[Example("x[2, 5] / sqrt(mean(x**2, [-1]) + 1e-5) * w[5]", 23)],
)
def fuse_rms_norm(node: Node, ctx: Context) -> Replace | None:
    found = _match(node, _RMS_NORM, [_MEAN_SQUARE], ctx.ops) if ctx.ops.has_opset(FIRST_RMS_NORM_OPSET) else None
    return _with_weights("RMSNormalization", node, found, ("Mul",), ctx) if found else None


@rule(
    "fuse-instance-norm",
    "A spelt-out norm over all axes after the channels becomes InstanceNormalization.",
    on=Operation.DIV,
    stage=Stage.FUSE,
    after=("fuse-layer-norm",),
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[_EXAMPLE.format([2, 3])],
)
def fuse_instance_norm(node: Node, ctx: Context) -> Replace | None:
    found = _match(node, _NORM, [_MEAN, _VARIANCE], ctx.ops) if ctx.ops.has_opset(FIRST_NUMPY_OPSET) else None
    if found is None or found.first_axis != 2 or found.x.shape is None:
        return None
    channels = found.x.shape[1]
    # With a static last axis alone, it is a layer norm, and compilers know that one spelt out.
    if not isinstance(channels, int) or (len(found.x.shape) == 3 and is_static(found.x.shape[2:])):
        return None
    if not all(map(ctx.ops.is_never_zero, found.x.shape[2:])):
        raise Declined(
            "onnxruntime's InstanceNormalization crashes on an empty axis; pin the sizes with `input_shapes`"
        )
    weights = [ctx.build.constant(np.full(channels, number), np.float32, f"{node.name}/weights") for number in (1, 0)]
    fused = ctx.build.op(
        "InstanceNormalization", [found.x, *weights], f"{node.name}/InstanceNorm", epsilon=found.epsilon
    )
    return Replace([fused], "Fused into InstanceNormalization")


def _match(div: Node, pattern: Pattern, means: list[Pattern], ops: Dialect) -> _Normalization | None:
    found = pattern.match(div, ops) if div.output.dtype == "float32" and feeds_only(div.input(1), "Sqrt") else None
    if found is None or (epsilon := uniform_number(found[_EPSILON])) is None or not epsilon >= 0:
        return None
    reduction, *others = {ops.reduction(found.node(mean)) for mean in means}
    if (
        others
        or reduction is None
        or reduction != Reduction(tuple(range(reduction.axes[0], found[_X].rank or 0)), True)
    ):
        return None
    return _Normalization(found[_X], reduction.axes[0], epsilon)


def _with_weights(op: str, last: Node, found: _Normalization, followers: Sequence[str], ctx: Context) -> Replace | None:
    """Takes in the scale and the bias that follow."""
    if not is_static(sizes := (found.x.shape or ())[found.first_axis :]) or 0 in sizes:
        return None
    weights = []
    for follower in followers:
        reader = only_reader(last.output)
        given = other_operand(reader, last.output) if reader and is_op(reader, follower) else None
        if reader is None or given is None or given.constant is None or stretches(given.shape, found.x.shape):
            break
        if given.constant.shape[-len(sizes) :] != sizes or given.constant.size != math.prod(sizes):
            break
        last = reader
        weights.append(given if given.shape == sizes else ctx.build.reshape(given, sizes, f"{reader.name}/Reshape"))
    if not weights and math.prod(sizes) > _MOST_ONES:
        return None
    inputs = [found.x, *(weights or [ctx.build.constant(np.ones(sizes), np.float32, f"{last.name}/scale")])]
    name = f"{last.name}/{op.removesuffix('alization')}"
    return Replace(
        [ctx.build.op(op, inputs, name, axis=-len(sizes), epsilon=found.epsilon)], f"Fused into {op}", at=last
    )

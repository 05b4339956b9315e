"""(x - mean(x)) / sqrt(mean((x - mean(x))²) + ε), as exporters spell it out."""

from dataclasses import dataclass

import numpy as np

from core.graph.accuracy import REGROUPED
from core.graph.contents import ints_given
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Declined, Replace
from core.graph.shapes import is_static
from core.passes.matching import (
    FIRST_NUMPY_OPSET,
    feeds_only,
    is_number,
    only_reader,
    other_operand,
    stretches,
    uniform_number,
)
from core.passes.rule import rule

_FIRST_LAYER_NORM_OPSET = 17


@dataclass(frozen=True)
class _Normalization:
    x: Value
    first_axis: int
    """It reduces this axis and all after it."""
    epsilon: float


@rule(
    "fuse-layer-norm",
    "A spelt-out layer norm becomes LayerNormalization, from opset 17 on.",
    ("onnx",),
    bound=REGROUPED,
)
def fuse_layer_norm(node: Node, ops: Dialect) -> Replace | None:
    found = _match(node) if ops.opset >= _FIRST_LAYER_NORM_OPSET else None
    if found is None or not is_static(sizes := (found.x.shape or ())[found.first_axis :]) or 0 in sizes:
        return None
    last, weights = node, []
    for op in ("Mul", "Add"):
        reader = only_reader(last.output)
        given = other_operand(reader, last.output) if reader and is_op(reader, op) else None
        if reader is None or given is None or given.constant is None or stretches(given, found.x):
            break
        if given.constant.shape[-len(sizes) :] != sizes or given.constant.size != np.prod(sizes):
            break
        last = reader
        weights.append(given if given.shape == sizes else ops.reshape(given, sizes, f"{reader.name}/Reshape"))
    if not weights and np.prod(sizes) > 4096:
        return None  # The scale of ones that it needs would weigh more than the nodes.
    inputs = [found.x, *(weights or [ops.constant(np.ones(sizes), np.float32, f"{node.name}/scale")])]
    fused = ops.op("LayerNormalization", inputs, f"{last.name}/LayerNorm", axis=-len(sizes), epsilon=found.epsilon)
    return Replace([fused], "Fused into LayerNormalization", at=last)


@rule(
    "fuse-instance-norm",
    "A spelt-out norm over all axes after the channels becomes InstanceNormalization.",
    ("onnx",),
    bound=REGROUPED,
)
def fuse_instance_norm(node: Node, ops: Dialect) -> Replace | None:
    found = _match(node) if ops.opset >= FIRST_NUMPY_OPSET else None
    if found is None or found.first_axis != 2 or found.x.shape is None:
        return None
    channels = found.x.shape[1]
    # With a static last axis alone, it is a layer norm, and compilers know that one spelt out.
    if not isinstance(channels, int) or (len(found.x.shape) == 3 and is_static(found.x.shape[2:])):
        return None
    if not all(map(ops.is_never_zero, found.x.shape[2:])):
        raise Declined(
            "onnxruntime's InstanceNormalization crashes on an empty axis; pin the sizes with `input_shapes`"
        )
    weights = [ops.constant(np.full(channels, number), np.float32, f"{node.name}/weights") for number in (1, 0)]
    fused = ops.op("InstanceNormalization", [found.x, *weights], f"{node.name}/InstanceNorm", epsilon=found.epsilon)
    return Replace([fused], "Fused into InstanceNormalization")


def _match(div: Node) -> _Normalization | None:
    root = feeds_only(div.input(1), "Sqrt") if is_op(div, "Div") else None
    add = root and feeds_only(root.operands[0], "Add")
    if add is None or div.output.dtype != "float32":
        return None
    centred = div.operands[0]
    variance = next((found for value in add.operands if (found := feeds_only(value, "ReduceMean"))), None)
    if variance is None or not _squares(variance.operands[0].producer, centred):
        return None
    tiny, sub = other_operand(add, variance.output), centred.producer
    epsilon = uniform_number(tiny)
    if epsilon is None or epsilon < 0 or stretches(tiny, variance.output) or sub is None or not is_op(sub, "Sub"):
        return None
    x, mean = sub.operands[0], sub.operands[1].producer
    if mean is None or not is_op(mean, "ReduceMean") or mean.operands[0] is not x:
        return None
    axis = _first_trailing_axis(mean)
    return None if axis is None or axis != _first_trailing_axis(variance) else _Normalization(x, axis, epsilon)


def _squares(node: Node | None, value: Value) -> bool:
    if node is None or not is_op(node, "Mul", "Pow") or node.operands[0] is not value:
        return False
    return node.operands[1] is value if node.op == "Mul" else is_number(node.operands[1], 2, value)


def _first_trailing_axis(mean: Node) -> int | None:
    rank, axes = mean.operands[0].rank, ints_given(mean, "axes", 1)
    if not rank or not axes or mean.attrs.get("keepdims", 1) != 1:
        return None
    reduced = sorted(axis % rank for axis in axes)
    return reduced[0] if reduced == list(range(reduced[0], rank)) else None

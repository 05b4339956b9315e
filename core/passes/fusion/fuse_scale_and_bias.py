from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect, rewritable_constant
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Replace
from core.graph.tensor import Array, Tensor
from core.passes.fusion.affine import affine_of, fits, floats_in, plus, times
from core.passes.fusion.regrouping import check_last_term_survives, is_large, is_tame
from core.passes.matching import feeds_only, has_plain_attributes, only_reader
from core.passes.rule import rule

_LAYERS = ("Conv", "ConvTranspose", "Gemm")


@rule(
    "fuse-scale-and-bias",
    "BatchNormalization, and a constant scale or bias for each channel, go into the weights of the Conv, "
    "ConvTranspose or Gemm before them, or of the Conv after them.",
    ("onnx",),
    bound=REGROUPED,
)
def fuse_scale_and_bias(node: Node, ops: Dialect) -> Replace | None:
    if is_op(node, "Conv"):
        return _from_before(node, ops)
    if not any(feeds_only(value, *_LAYERS) for value in node.operands[:2]) or not (affine := affine_of(node, ops)):
        return None
    layer = _Layer.of(feeds_only(affine.x, *_LAYERS))
    per_channel = layer and affine.along(1, layer.outputs)
    if layer is None or not per_channel or not layer.can_take(per_channel.scale):
        return None
    scale, shift = per_channel.scale, per_channel.shift
    scaled_bias = None if layer.bias is None else times(layer.bias, scale)
    if shift is not None and (is_large(shift) or is_large(scaled_bias)):
        return None
    check_last_term_survives(scaled_bias, shift, layer.weights.dtype)
    bias = plus(scaled_bias, shift)
    fused = layer.rebuilt(layer.node.operands[0], None if scale is None else layer.scaling_outputs(scale), bias, ops)
    return Replace([fused], f"Took it into the weights of {layer.node.op} {layer.node.name!r}") if fused else None


def _from_before(conv: Node, ops: Dialect) -> Replace | None:
    """conv(x * scale + shift), where zero padding would not be shifted too"""
    before = conv.operands[0].producer if only_reader(conv.operands[0]) else None
    affine = affine_of(before, ops)
    layer = _Layer.of(conv) if affine else None
    if before is None or affine is None or layer is None:
        return None
    groups, (_, per_group, *_) = layer.groups, layer.weights.shape
    per_channel = affine.along(1, groups * per_group)
    is_padded = any(conv.attrs.get("pads", ())) or conv.attrs.get("auto_pad", b"").startswith(b"SAME")
    if per_channel is None or (is_padded and per_channel.shift is not None):
        return None
    if is_large(per_channel.shift) or not layer.can_take(per_channel.scale):
        return None  # Subtracting a large mean first is what keeps the sum's digits.

    def by_input(weights: Array, numbers: Array) -> Array:
        return (
            weights.reshape(groups, layer.outputs // groups, per_group, -1) * numbers.reshape(groups, 1, -1, 1)
        ).reshape(weights.shape)

    scale, shift = per_channel.scale, per_channel.shift
    added = None if shift is None else by_input(layer.weights.array(), shift).reshape(layer.outputs, -1).sum(1)
    check_last_term_survives(added, layer.bias, layer.weights.dtype)
    fused = layer.rebuilt(
        affine.x, None if scale is None else lambda w: by_input(w, scale), plus(layer.bias, added), ops
    )
    return Replace([fused], f"Took {before.op} {before.name!r} into its weights") if fused else None


@dataclass(frozen=True)
class _Layer:
    node: Node
    weights: Tensor
    bias: Array | None
    groups: int

    @classmethod
    def of(cls, node: Node | None) -> "_Layer | None":
        weights = rewritable_constant(node.operands[1]) if node and len(node.operands) > 1 else None
        if (
            node is None
            or weights is None
            or weights.dtype.name not in ("float32", "float64")
            or len(weights.shape) < 2
        ):
            return None
        bias = floats_in(node.input(2))
        if (node.input(2) and bias is None) or not has_plain_attributes(node):
            return None
        layer = cls(
            node, weights, None if bias is None else bias * node.attrs.get("beta", 1), node.attrs.get("group", 1)
        )
        is_sound = layer.groups > 0 and weights.size and weights.shape[0] % layer.groups == 0
        return layer if is_sound and (bias is None or bias.shape[-1:] in ((), (1,), (layer.outputs,))) else None

    @property
    def outputs(self) -> int:
        outputs_lead = self.node.op == "Conv" or self.node.attrs.get("transB")
        return self.weights.shape[0] if outputs_lead else self.weights.shape[1] * self.groups

    def can_take(self, scale: Array | None) -> bool:
        """Whether the weights stay far from the ends of their type's range."""
        if scale is None or not is_tame(scale):
            return scale is None
        weights = self.weights.array()
        return is_tame(np.abs(scale).max() * max(abs(float(weights.max())), abs(float(weights.min()))))

    def scaling_outputs(self, scale: Array) -> Callable[[Array], Array]:
        if self.node.op == "Conv" or self.node.attrs.get("transB"):
            return lambda weights: weights * scale.reshape(-1, *[1] * (weights.ndim - 1))
        groups, per_group = self.groups, self.weights.shape[1]
        by_group = scale.reshape(groups, 1, per_group, 1)
        return lambda w: (w.reshape(groups, len(w) // groups, per_group, -1) * by_group).reshape(w.shape)

    def rebuilt(
        self, x: Value, change: Callable[[Array], Array] | None, bias: Array | None, ops: Dialect
    ) -> Value | None:
        node, weights = self.node, self.node.operands[1]
        if not fits(None if bias is None else np.maximum(np.abs(bias), 1), weights):
            return None
        inputs = [x, ops.derive_constant(weights, self.weights.mapped(change), "scaled") if change else weights]
        if bias is not None:
            tensor, old = Tensor.of(bias.astype(self.weights.dtype)), node.input(2)
            inputs.append(
                ops.derive_constant(old, tensor, "fused")
                if old
                else ops.constant(bias, tensor.dtype, f"{node.name}/bias")
            )
        attrs: dict[str, Any] = {name: given for name, given in node.attrs.items() if name != "beta"}
        return ops.op(node.op, inputs, node.name, like=node, **attrs)

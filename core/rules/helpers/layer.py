"""An ONNX Conv, ConvTranspose, Gemm or MatMul whose weights can be changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.engine.context import Context
from core.engine.matching import (
    has_plain_attributes,
)
from core.graph.builder import rewritable_constant
from core.graph.graph import Node, Value
from core.graph.tensor import Array, Tensor
from core.rules.helpers.affine import fits, floats_in
from core.rules.helpers.regrouping import is_moderate_scale


@dataclass(frozen=True)
class Layer:
    node: Node
    weights: Tensor
    bias: Array | None
    groups: int

    @classmethod
    def of(cls, node: Node | None) -> "Layer | None":
        weights = rewritable_constant(node.operands[1]) if node and len(node.operands) > 1 else None
        if node is None or weights is None or weights.dtype not in (np.float32, np.float64) or len(weights.shape) < 2:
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
        if scale is None or not is_moderate_scale(scale):
            return scale is None
        weights = self.weights.array()
        return is_moderate_scale(np.abs(scale).max() * max(abs(float(weights.max())), abs(float(weights.min()))))

    def scaling_outputs(self, scale: Array) -> Callable[[Array], Array]:
        if self.node.op == "Conv" or self.node.attrs.get("transB"):
            return lambda weights: weights * scale.reshape(-1, *[1] * (weights.ndim - 1))
        groups, per_group = self.groups, self.weights.shape[1]
        by_group = scale.reshape(groups, 1, per_group, 1)
        return lambda w: (w.reshape(groups, len(w) // groups, per_group, -1) * by_group).reshape(w.shape)

    def rebuilt(
        self, x: Value, change: Callable[[Array], Array] | None, bias: Array | None, ctx: Context
    ) -> Value | None:
        node, weights = self.node, self.node.operands[1]
        if not fits(None if bias is None else np.maximum(np.abs(bias), 1), weights):
            return None
        inputs = [x, ctx.build.derive_constant(weights, self.weights.mapped(change), "scaled") if change else weights]
        if bias is not None:
            tensor, old = Tensor.of(bias.astype(self.weights.dtype)), node.input(2)
            inputs.append(
                ctx.build.derive_constant(old, tensor, "fused")
                if old
                else ctx.build.constant(bias, tensor.dtype, f"{node.name}/bias")
            )
        attrs: dict[str, Any] = {name: given for name, given in node.attrs.items() if name != "beta"}
        return ctx.build.op(node.op, inputs, node.name, like=node, **attrs)

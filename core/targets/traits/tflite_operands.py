"""Traits of a TFLite operator's operands, and of how their shapes fit together."""

import math

from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.shapes import is_static, pad_left
from core.targets.traits.paths import is_weight
from core.targets.traits.registry import Facts, node_trait, tensor_trait

_NEVER_NEGATIVE = ("ABS", "EXP", "LOGISTIC", "RELU", "RELU6", "RELU_0_TO_1", "SOFTMAX", "SQRT", "SQUARE")
_KEEP_SIGNS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "PAD", "RESHAPE", "SLICE", "STRIDED_SLICE", "TRANSPOSE")
_FUSED_RELU, _FUSED_RELU6 = 1, 3


def _is_stretched(value: Value, node: Node) -> bool:
    """A dynamic dimension is taken to match."""
    result = node.output.shape if node.outputs else None
    if value.shape is None or result is None or len(value.shape) > len(result):
        return False
    pairs = zip(pad_left(value.shape, len(result)), result, strict=True)
    return any(dim == 1 and isinstance(full, int) and full > 1 for dim, full in pairs)


@node_trait
def stretches_computed(node: Node, ops: Dialect) -> Facts:
    """Whether an elementwise node stretches an operand that is no constant"""
    return any(_is_stretched(value, node) for value in node.operands if not is_weight(value, ops))


@node_trait
def stretches_constant(node: Node, ops: Dialect) -> Facts:
    """Whether an elementwise node stretches a constant"""
    return any(_is_stretched(value, node) for value in node.operands if is_weight(value, ops))


@node_trait
def stretches_branch(node: Node, ops: Dialect) -> Facts:
    """Whether a select has a branch of another shape than its result, other than `[]` and `[1]`"""
    branches = [value for value in node.operands[1:] if value.shape not in (None, (), (1,))]
    return any(_is_stretched(value, node) or value.rank != node.output.rank for value in branches)


@node_trait
def stretches_batches(node: Node, ops: Dialect) -> Facts:
    """Whether the operands of a matrix product differ in how many matrices they hold"""
    batches = [value.shape[:-2] for value in node.operands if value.shape is not None]
    return len({math.prod(dims) if is_static(dims) else None for dims in batches}) > 1


@node_trait
def constant_varies_along_first_axis(node: Node, ops: Dialect) -> Facts:
    """Whether a constant operand has several elements along the first axis of the result"""
    rank = node.output.rank if node.outputs else None
    return any(
        value.shape and value.rank == rank and value.shape[0] != 1 for value in node.operands if is_weight(value, ops)
    )


@node_trait
def matches_depth(node: Node, ops: Dialect) -> Facts:
    """Whether its first two operands have the same last dimension"""
    depths = [value.shape[-1] if value.shape else 1 for value in node.operands[:2] if value.shape is not None]
    return len({depth for depth in depths if isinstance(depth, int)}) <= 1


@tensor_trait
def is_rectified(value: Value, ops: Dialect) -> Facts:
    """In TFLite, whether an activation has left it without negative numbers, at most moved or pooled since"""
    node = value.producer
    while node and node.operands and not _rectifies(node) and is_op(node, *_KEEP_SIGNS):
        node = node.operands[0].producer
    return node is not None and _rectifies(node)


def _rectifies(node: Node) -> bool:
    return is_op(node, *_NEVER_NEGATIVE) or node.attrs.get("fusedActivationFunction") in (_FUSED_RELU, _FUSED_RELU6)

"""Traits of a node in any format."""

import math
from collections.abc import Sequence

from core.graph.contents import ints_given
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.operations import Operation
from core.targets.traits.paths import is_weight
from core.targets.traits.registry import Facts, node_trait


@node_trait
def op(node: Node, ops: Dialect) -> Facts:
    """Its op, as `inspect` names it"""
    return ops.op_name(node)


@node_trait
def version(node: Node, ops: Dialect) -> Facts:
    """The version of its operator in TFLite, and the opset in ONNX"""
    return ops.op_version(node)


@node_trait
def input_count(node: Node, ops: Dialect) -> Facts:
    """How many operands it has"""
    return len(node.operands)


@node_trait
def computed_count(node: Node, ops: Dialect) -> Facts:
    """How many of its operands are no constants"""
    return sum(not is_weight(value, ops) for value in node.operands)


@node_trait
def output_count(node: Node, ops: Dialect) -> Facts:
    """How many results it has"""
    return sum(bool(value.name) for value in node.outputs)


@node_trait
def repeats_operand(node: Node, ops: Dialect) -> Facts:
    """Whether it reads one computed tensor on two ports"""
    computed = [value for value in node.operands if not is_weight(value, ops)]
    return len(set(computed)) < len(computed)


@node_trait
def keeps_type(node: Node, ops: Dialect) -> Facts:
    """Whether its first result has the type of its first operand"""
    return node.operands[0].dtype == node.output.dtype if node.operands and node.outputs else None


@node_trait
def keeps_shape(node: Node, ops: Dialect) -> Facts:
    """Whether its first result has the shape of its first operand"""
    return node.operands[0].shape == node.output.shape if node.operands and node.outputs else None


@node_trait
def keeps_scale(node: Node, ops: Dialect) -> Facts:
    """Whether all its quantized operands and results have one scale and zero point"""
    grids = [ops.quantization(value) for value in (*node.operands, *node.outputs) if ops.is_quantized(value)]
    return len({grid.per_tensor for grid in grids if grid}) <= 1


@node_trait
def only_sizes_reshapes(node: Node, ops: Dialect) -> Facts:
    """Whether its results serve only to compute the shape operands of reshapes"""
    waiting, seen = [node], {node}
    while waiting:
        for value in waiting.pop().outputs:
            if not value.uses or value.is_output or (value.rank or 0) > 1 or value.dtype not in ("int32", "int64"):
                return False
            readers = {
                reader for reader, port in value.uses if port == 0 or ops.operation(reader) is not Operation.RESHAPE
            }
            waiting += readers - seen
            seen |= readers
    return bool(node.outputs)


@node_trait
def permutation(node: Node, ops: Dialect) -> Facts:
    """A transpose's order of axes, as a string such as `"0,2,3,1"`"""
    order = _order(node, ops)
    return order and ",".join(map(str, order))


@node_trait
def merged_permutation(node: Node, ops: Dialect) -> Facts:
    """The same, without the axes of size 1, and with neighbours that stay together as one axis"""
    order = _merged_order(node, ops)
    return None if order is None else ",".join(map(str, order))


@node_trait
def merged_rank(node: Node, ops: Dialect) -> Facts:
    """How many axes that leaves"""
    order = _merged_order(node, ops)
    return None if order is None else len(order)


def _order(node: Node, ops: Dialect) -> Sequence[int] | None:
    return ops.permutation(node) if node.operands and ops.operation(node) is Operation.TRANSPOSE else None


def _merged_order(node: Node, ops: Dialect) -> list[int] | None:
    order = _order(node, ops)
    if not order or (shape := node.operands[0].shape) is None or len(shape) != len(order):
        return None
    long = _renumbered([axis for axis in order if shape[axis] != 1])
    return _renumbered([axis for place, axis in enumerate(long) if place == 0 or long[place - 1] != axis - 1])


def _renumbered(axes: list[int]) -> list[int]:
    return [sorted(axes).index(axis) for axis in axes]


def axes_of(node: Node) -> list[int]:
    """The axes in its `axis` or `axes` attribute or in its second operand, counted from the end."""
    rank = (node.operands[0].rank if node.operands else None) or 0
    axes = [node.attrs["axis"]] if isinstance(node.attrs.get("axis"), int) else ints_given(node, "axes", 1)
    return sorted({axis % rank - rank for axis in axes or ()}) if rank else []


@node_trait
def axes(node: Node, ops: Dialect) -> Facts:
    """The axes that it works along, counted from the end: the last is -1"""
    return axes_of(node)


@node_trait
def axes_from_front(node: Node, ops: Dialect) -> Facts:
    """The same axes, counted from 0"""
    return [axis + (node.operands[0].rank or 0) for axis in axes_of(node)]


@node_trait
def axis_sizes(node: Node, ops: Dialect) -> Facts:
    """The sizes of its first operand along those axes"""
    sizes = [(node.operands[0].shape or ())[axis] for axis in axes_of(node)]
    return [size for size in sizes if isinstance(size, int)]


@node_trait
def axis_product(node: Node, ops: Dialect) -> Facts:
    """The product of those sizes, which is how many elements a reduction joins"""
    return math.prod(size for axis in axes_of(node) if isinstance(size := (node.operands[0].shape or ())[axis], int))

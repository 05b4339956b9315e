"""Traits of TFLite's convolutions, pools and resizes, whose tensors are [batch, height, width, channels]."""

import math

import numpy as np

from core.graph.contents import ints_in
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.shapes import is_static
from core.graph.tensor import is_plain
from core.targets.traits.registry import Facts, node_trait

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
_SAME = 0


def _image_size(value: Value | None) -> list[int]:
    """Height and width. Empty if they are not known."""
    return list(size) if value and value.shape and value.rank == 4 and is_static(size := value.shape[1:3]) else []


def _option_pair(node: Node, spelling: str) -> list[int]:
    return [node.attrs.get(spelling.format(side)) or 1 for side in "HW"]


def _window(node: Node) -> list[int]:
    if is_op(node, *_POOLS):
        return [node.attrs.get(name, 1) for name in ("filterHeight", "filterWidth")]
    return _image_size(node.input(1)) if is_op(node, *_CONVOLUTIONS) else []


def _same_padding(node: Node, sizes: list[int]) -> list[int]:
    strides, dilations = _option_pair(node, "stride{}"), _option_pair(node, "dilation{}Factor")
    axes = zip(sizes, _window(node), strides, dilations, strict=False)
    return [max((window - 1) * dilation - (size - 1) % stride, 0) for size, window, stride, dilation in axes]


@node_trait
def window_area(node: Node, ops: Dialect) -> Facts:
    """In TFLite, the height times the width of a convolution's or pool's window"""
    return math.prod(window) if (window := _window(node)) else None


@node_trait
def implied_padding(node: Node, ops: Dialect) -> Facts:
    """In TFLite, how many rows and how many columns a convolution or pool adds. SAME does not always add any"""
    return _same_padding(node, _image_size(node.input(0))) if node.attrs.get("padding", _SAME) == _SAME else [0, 0]


@node_trait
def strides_taken(node: Node, ops: Dialect) -> Facts:
    """In TFLite, a convolution's or pool's strides, along the axes where its window has more than one place"""
    sizes = _image_size(node.output) if node.outputs else []
    return [stride for stride, size in zip(_option_pair(node, "stride{}"), sizes or (2, 2), strict=True) if size > 1]


@node_trait
def output_surplus(node: Node, ops: Dialect) -> Facts:
    """By how many rows and columns a TRANSPOSE_CONV's result exceeds the size that its stride and window give"""
    if not is_op(node, "TRANSPOSE_CONV") or not node.outputs:
        return None
    is_same = node.attrs.get("padding", _SAME) == _SAME
    sizes = _image_size(node.input(2)), _image_size(node.output)
    axes = zip(*sizes, _window(node), _option_pair(node, "stride{}"), strict=False)
    return [
        after - before * stride - (0 if is_same else max(window - stride, 0)) for before, after, window, stride in axes
    ]


@node_trait
def pads_alike_both_ways(node: Node, ops: Dialect) -> Facts:
    """Whether SAME puts as much before a TRANSPOSE_CONV's operand as it would before its result"""
    if not is_op(node, "TRANSPOSE_CONV") or not node.outputs or node.attrs.get("padding", _SAME) != _SAME:
        return None
    forwards, backwards = (_same_padding(node, _image_size(side)) for side in (node.input(2), node.output))
    return all(one // 2 == other // 2 for one, other in zip(forwards, backwards, strict=False))


def _resize_factors(node: Node) -> list[float]:
    if not is_op(node, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR") or not node.outputs:
        return []
    factors = []
    for before, after in zip(_image_size(node.input(0)), _image_size(node.output), strict=False):
        corner = bool(node.attrs.get("alignCorners")) and before > 1
        if before and (before, after) != (1, 1):
            factors.append((after - corner) / (before - corner))
    return factors


@node_trait
def resize_factors(node: Node, ops: Dialect) -> Facts:
    """In TFLite, a resize's factors, between the corners if it aligns them. An axis that stays at 1 has none"""
    return _resize_factors(node)


@node_trait
def resizes_evenly(node: Node, ops: Dialect) -> Facts:
    """Whether those factors are equal"""
    return len(set(_resize_factors(node))) <= 1


def _filters(node: Node) -> Value | None:
    return node.input(1) if is_op(node, *_CONVOLUTIONS, "FULLY_CONNECTED") else None


@node_trait
def filter_size(node: Node, ops: Dialect) -> Facts:
    """In TFLite, how many weights one output channel of a convolution or FULLY_CONNECTED has"""
    weights = _filters(node)
    if weights is None or not is_static(weights.shape):
        return None
    return math.prod(weights.shape[:-1] if node.op == "DEPTHWISE_CONV_2D" else weights.shape[1:])


@node_trait
def filter_sum(node: Node, ops: Dialect) -> Facts:
    """The largest sum of those weights' magnitudes, in steps from the zero point. This reads all the weights"""
    weights = _filters(node)
    if not weights or not (stored := weights.constant) or not is_plain(stored.dtype) or not ops.is_quantized(weights):
        return None
    grid = ops.quantization(weights)
    zero_point = grid.per_tensor[1] if grid and grid.per_tensor else 0
    array = np.atleast_1d(stored.array())
    channels = np.moveaxis(array, -1, 0) if node.op == "DEPTHWISE_CONV_2D" else array
    return max((int(np.abs(channel.astype(np.int64) - zero_point).sum()) for channel in channels), default=0)


@node_trait
def pads_only_image(node: Node, ops: Dialect) -> Facts:
    """Whether it is a PAD or PADV2 of rank 4 that leaves batch and channels as they are"""
    widths = ints_in(node.input(1)) if is_op(node, "PAD", "PADV2") else None
    return widths is not None and len(widths) == 8 and not any(widths[:2] + widths[6:])

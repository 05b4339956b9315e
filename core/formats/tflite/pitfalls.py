"""Where LiteRT's kernels overflow or fail, so that two operators which mean the same do not agree."""

import math

import numpy as np

from core.formats.tflite.aborts import scales_fit
from core.formats.tflite.tensors import quantization_of
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Declined

_LARGEST_RESCALE_FACTOR = 127
"""The optimized kernels hold a rescaled 8-bit value in 16 bits."""


def check_can_restate(node: Node) -> None:
    """Declines if other operators cannot be trusted to give what this one does."""
    _check_is_not_empty(node)
    if is_op(node, "POW") and node.output.dtype == "int32":
        raise Declined("where an int32 power overflows, LiteRT gives another number than for a product")
    if is_op(node, "NEG"):
        _check_is_true_negation(node)
    if not _is_quantized(node):
        return
    if is_op(node, "SUB", "ADD_N") and not (scales_fit(node) and _sum_fits(node)):
        raise Declined("its scales are too far apart for LiteRT's ADD")
    if is_op(node, "DIV") and (divisor := node.operands[1]).constant:
        _check_division(node, abs(int(divisor.constant.array().flat[0]) - _zero_point(divisor)))


def check_can_change_shapes(node: Node) -> None:
    """Other shapes pick another kernel, and kernels that overflow do so each in its own way."""
    _check_is_not_empty(node)
    if not is_op(node, "ADD", "SUB", "MUL") or not _is_quantized(node):
        return
    if not (_product_fits(node) if node.op == "MUL" else scales_fit(node) and (node.op == "SUB" or _sum_fits(node))):
        raise Declined("its scales are so far apart that LiteRT's kernels overflow")


def _check_is_true_negation(negation: Node) -> None:
    if negation.output.dtype != "float32" and quantization_of(negation.operands[0]):
        raise Declined("LiteRT negates the stored integers whatever their zero point, and wraps the lowest one around")


def _is_quantized(node: Node) -> bool:
    has_scales = all(map(quantization_of, (*node.operands, node.output)))
    return has_scales and node.output.dtype in ("int8", "uint8", "int16")


def _product_fits(node: Node) -> bool:
    """An operand may lie 255 steps from its zero point, unless it is a constant."""
    a, b = sorted(node.operands, key=lambda value: value.constant is not None)
    steps = np.abs(b.constant.array().astype(int) - _zero_point(b)).max(initial=0) if b.constant else 255
    factor = _scale(a) * _scale(b) * int(steps)
    return node.output.dtype == "int16" or factor <= _LARGEST_RESCALE_FACTOR * _scale(node.output)


def _check_is_not_empty(node: Node) -> None:
    if 0 in (node.output.shape or ()):
        raise Declined("its output is empty, and some of LiteRT's kernels crash on that")


def _sum_fits(node: Node) -> bool:
    is_8_bit = node.output.dtype in ("int8", "uint8")
    return not is_8_bit or sum(map(_scale, node.operands)) <= _LARGEST_RESCALE_FACTOR * _scale(node.output)


def _check_division(node: Node, steps: int) -> None:
    """`steps` is how far the divisor lies from its zero point."""
    x, divisor, result = map(_scale, (*node.operands, node.output))
    if not min(x, divisor, result, steps) > 0 or x > _LARGEST_RESCALE_FACTOR * steps * divisor * result:
        raise Declined("its result's scale is so fine that LiteRT's MUL can overflow")
    # The kernel then shifts by more than 31 bits.
    if math.frexp(x / (divisor * result))[1] < int(math.log2(steps)):
        raise Declined(
            "its result's scale is so coarse that LiteRT's DIV miscomputes numbers near 0, and MUL would not"
        )


def _scale(value: Value) -> float:
    return found.scales[0] if (found := quantization_of(value)) else 0.0


def _zero_point(value: Value) -> int:
    return (*found.zero_points, 0)[0] if (found := quantization_of(value)) else 0

"""Operators on which LiteRT ends the whole process, where it should report an error."""

import math
from collections.abc import Iterable

from core.formats.tflite.negation import uses_power_of_two_kernel
from core.formats.tflite.ops import operation_of
from core.formats.tflite.tensors import quantization_of, signature_of
from core.graph.graph import Node, is_op
from core.graph.model import RunError

_HIGHEST_BROADCAST_RANK = 8


def refuse_aborting(nodes: Iterable[Node]) -> None:
    for node in nodes:
        if operation_of(node) and (reason := _why_it_aborts(node)):
            raise RunError(f"{node.op} {node.name!r} {reason}")


def _why_it_aborts(node: Node) -> str | None:
    shapes = [signature_of(value.shape) or [] for value in node.operands]
    broadcasts = any(shape != shapes[0] for shape in shapes)
    if broadcasts and max(map(len, shapes)) > _HIGHEST_BROADCAST_RANK:
        return f"broadcasts above rank {_HIGHEST_BROADCAST_RANK}"
    if broadcasts and is_op(node, "ADD") and uses_power_of_two_kernel(node):
        return "broadcasts int16 with power-of-two scales"
    needs_scale = {"ADD": ("int8", "uint8"), "SUB": ("int8", "uint8", "int16")}.get(node.op, ())
    if node.output.dtype in needs_scale and not all(map(quantization_of, (*node.operands, node.output))):
        return f"is {node.output.dtype} without quantization"
    if node.output.dtype in needs_scale and not scales_fit(node):
        return "has scales that are not positive, or too far apart"
    return None


def scales_fit(node: Node) -> bool:
    """The kernels rescale by factors that must lie below 1, after shifting left by 20 bits, or 15 for int16."""
    *operands, result = (
        found.scales[0] for value in (*node.operands, node.output) if (found := quantization_of(value))
    )
    shift = 15 if node.output.dtype == "int16" else 20
    return all(0 < scale < math.inf for scale in (*operands, result)) and 2 * max(operands) < result * 2**shift

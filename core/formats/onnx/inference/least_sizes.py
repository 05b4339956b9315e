"""Sizes that cannot be 0, since a node that always runs would fail."""

from core.formats.onnx.inference.reshape_rule import open_axis
from core.formats.onnx.inference.symbols import Symbols
from core.formats.onnx.inference.window_rules import room_for, windows_of
from core.graph.graph import Node, is_op
from core.graph.shapes import Dim

NEED_POSITIVE_SIZES = ("Reshape", "Conv")


def positive_sizes(node: Node, symbols: Symbols) -> list[Dim]:
    """Those of the node's operand and result that are 1 or more whenever it runs."""
    result = node.output.shape or ()
    if is_op(node, "Reshape") and (axis := open_axis(node)) is not None:
        return [*result[:axis], *result[axis + 1 :]]
    if is_op(node, "Conv") and (windows := windows_of(node)):
        sizes = zip((node.operands[0].shape or ())[2:], windows, strict=False)
        filled = [size for size, w in sizes if not w.is_same and not symbols.at_least(room_for(0, w, symbols), 0)]
        return [*filled, *(size for size, window in zip(result[2:], windows, strict=False) if not window.is_same)]
    return []

"""Traits that put an ONNX node's attributes into a form that a condition can compare."""

from string import ascii_lowercase

from core.graph.dialect import Dialect
from core.graph.graph import Node, is_op
from core.graph.shapes import is_static
from core.targets.traits.registry import Facts, node_trait


@node_trait
def equation(node: Node, ops: Dialect) -> Facts:
    """An ONNX Einsum's equation, with its letters renamed in the order in which they appear: `"ab,bc->ac"`"""
    given = node.attrs.get("equation")
    if not is_op(node, "Einsum") or not isinstance(given, bytes):
        return None
    text = given.decode(errors="replace").replace(" ", "")
    renamed = dict(zip(dict.fromkeys(filter(str.isalpha, text)), ascii_lowercase, strict=False))
    return "".join(renamed.get(sign, sign) for sign in text)


@node_trait
def growth(node: Node, ops: Dialect) -> Facts:
    """For each axis, its size in the first result divided by that in the first operand, aligned at the end"""
    before, after = (node.operands[0].shape, node.output.shape) if node.operands and node.outputs else (None, None)
    if not is_static(before) or not is_static(after) or 0 in before or len(before) > len(after):
        return None
    return [new / old for old, new in zip((1,) * (len(after) - len(before)) + before, after, strict=True)]

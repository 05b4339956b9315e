"""What kind of op each standard ONNX op is."""

from core.graph.dialect import Operation
from core.graph.graph import Node

VARIADIC = {"Sum": Operation.ADD, "Max": Operation.MAX, "Min": Operation.MIN, "Mean": Operation.OTHER}
COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_OTHER = ("Mod", "And", "Or", "Xor", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", *COMPARISONS)
ELEMENTWISE = {
    "Add": Operation.ADD,
    "Sub": Operation.SUB,
    "Mul": Operation.MUL,
    "Div": Operation.DIV,
    "Pow": Operation.POW,
    "PRelu": Operation.PRELU,
    "Where": Operation.SELECT,
    **VARIADIC,
    **dict.fromkeys(_OTHER, Operation.OTHER),
}
SEEDED = frozenset(
    ("RandomUniform", "RandomNormal", "RandomUniformLike", "RandomNormalLike", "Multinomial", "Bernoulli", "Dropout")
)

FIRST_NUMPY_OPSET = 7
FIRST_EXPAND_OPSET = 8
"""Variadic ops broadcast from here on too."""


def is_op(node: Node | None, *ops: str) -> bool:
    return node is not None and not node.domain and node.op in ops

"""Finds the mask of a spelt-out attention: `Softmax(scores + Where(seen, 0, -3.4e38))`."""

from dataclasses import dataclass

import numpy as np

from core.graph.contents import uniform_number
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op

_FIRST_SINGLE_AXIS_OPSET = 13
_ABSORBING = -1e30
"""Adding a score to a float32 below this leaves it as it is."""


@dataclass(frozen=True)
class Switched:
    """A mask that is 0 or `fill`, by a condition."""

    condition: Value
    hides_if: bool
    fill: float

    def ports(self, shown: Value | float, hidden: Value | float) -> tuple[Value, Value | float, Value | float]:
        """Of a Where on the same condition."""
        return (self.condition, hidden, shown) if self.hides_if else (self.condition, shown, hidden)


def scores_and_mask(softmax: Node | None, ops: Dialect) -> tuple[Value, Value | None] | None:
    """None unless it works along the last axis, on a matrix product to which at most a mask is added."""
    if softmax is None or not is_op(softmax, "Softmax") or not (rank := softmax.operands[0].rank):
        return None
    if softmax.attrs.get("axis", -1 if ops.has_opset(_FIRST_SINGLE_AXIS_OPSET) else 1) not in (-1, rank - 1):
        return None
    logits = softmax.operands[0]
    if _is_finite(logits):
        return logits, None
    terms = logits.producer.operands if logits.producer and is_op(logits.producer, "Add") else []
    return next(((a, b) for a, b in zip(terms, reversed(terms), strict=True) if _is_finite(a)), None)


def _is_finite(value: Value) -> bool:
    """Whether it is a scaled product, in which no mask has had a part."""
    while (node := value.producer) and is_op(node, "Mul", "Div") and (factor := uniform_number(node.input(1))):
        if not np.isfinite(factor):
            return False
        value = node.operands[0]
    return is_op(value.producer, "MatMul")


def switched(mask: Value) -> Switched | None:
    where = mask.producer
    if where is None or not is_op(where, "Where") or not mask.shape or mask.shape != where.operands[0].shape:
        return None
    if_true, if_false = map(uniform_number, where.operands[1:])
    for hides_if, fill, other in ((True, if_true, if_false), (False, if_false, if_true)):
        if other == 0 and fill is not None and (fill == -np.inf or (fill <= _ABSORBING and mask.dtype == "float32")):
            return Switched(where.operands[0], hides_if, fill)
    return None

import numpy as np

from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect
from core.graph.graph import Node, is_op
from core.graph.proposals import Replace
from core.graph.vocabulary import Operation
from core.passes.fusion.affine import affine_of, fits
from core.passes.matching import only_reader
from core.passes.rule import rule

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
# Adding and subtracting a large number is how some exporters round.
_LARGEST_SHIFT = 1e3


@rule(
    "merge-constant-arithmetic",
    "A chain of Mul, Div, Add and Sub with constants becomes at most one Mul and one Add.",
    ("onnx",),
    bound=REGROUPED,
)
def merge_constant_arithmetic(node: Node, ops: Dialect) -> Replace | None:
    """(x * a + b) * c  ->  x * (a * c) + b * c"""
    if not is_op(node, *_ARITHMETIC) or not any(is_op(value.producer, *_ARITHMETIC) for value in node.operands):
        return None
    whole = affine_of(node, ops)
    for length in (2, 3):
        before = whole.x.producer if whole and only_reader(whole.x) else None
        earlier = affine_of(before, ops) if is_op(before, *_ARITHMETIC) else None
        if whole is None or earlier is None:
            return None
        shifts = [part.shift for part in (earlier, whole) if part.shift is not None]
        sizes = [part.size for affine in (earlier, whole) for part in (affine.scale, affine.shift) if part is not None]
        later, whole = whole, earlier.then(whole)
        if (
            later.shift is not None
            and whole.shift is not None
            and np.any(np.abs(later.shift) > 100 * np.abs(whole.shift))
        ):
            return None  # The shifts cancel, and what they rounded away in between would come back.
        steps = [
            (op, part) for op, part in ((Operation.MUL, whole.scale), (Operation.ADD, whole.shift)) if part is not None
        ]
        if any(np.abs(shift).max(initial=0) > _LARGEST_SHIFT for shift in shifts):
            return None
        if not all(fits(part, whole.x) and part.size <= max(sizes) for _, part in steps):
            return None
        if len(steps) < length:
            value, dtype = whole.x, whole.x.dtype
            assert dtype is not None
            for operation, part in steps:
                name = f"{node.name}/{operation.value.capitalize()}"
                value = ops.binary(operation, value, ops.constant(part, dtype, f"{name}/constant"), node, name)
            return Replace([value], f"Merged {length} operations with constants into {len(steps)}")
    return None

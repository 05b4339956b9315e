from itertools import accumulate

import numpy as np

from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect
from core.graph.graph import Node, is_op
from core.graph.proposals import Replace
from core.graph.tensor import Array
from core.graph.vocabulary import Operation
from core.passes.fusion.affine import Affine, affine_of, fits
from core.passes.fusion.regrouping import check_same_cancellations, is_large, is_tame
from core.passes.matching import only_reader
from core.passes.rule import rule

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_LONGEST_CHAIN = 3
_MOST_CANCELLED = 100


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
    chain: list[Node] = []
    links: list[Affine] = []
    earlier: Node | None = node
    while (
        earlier and len(chain) < _LONGEST_CHAIN and is_op(earlier, *_ARITHMETIC) and (link := affine_of(earlier, ops))
    ):
        chain, links = [earlier, *chain], [link, *links]
        partial = list(accumulate(links, Affine.then))
        if len(_steps(partial[-1])) < len(chain):
            return _merged(chain, partial, ops) if _stays_in_range(links, partial) else None
        earlier = link.x.producer if only_reader(link.x) else None
    return None


def _steps(affine: Affine) -> list[tuple[Operation, Array]]:
    parts = ((Operation.MUL, affine.scale), (Operation.ADD, affine.shift))
    return [(operation, part) for operation, part in parts if part is not None]


def _stays_in_range(links: list[Affine], partial: list[Affine]) -> bool:
    whole = partial[-1]
    largest = max(part.size for link in links for _, part in _steps(link))
    if not all(fits(part, whole.x) and part.size <= largest for _, part in _steps(whole)):
        return False
    if any(is_large(link.shift) for link in links) or not all(is_tame(part.scale) for part in partial):
        return False
    # Where shifts cancel each other, what they rounded away in between would come back.
    shifts = [tail.shift for tail in accumulate(reversed(links), lambda later, link: link.then(later))]
    return whole.shift is None or not any(
        shift is not None and np.any(np.abs(shift) > _MOST_CANCELLED * np.abs(whole.shift)) for shift in shifts
    )


def _merged(chain: list[Node], partial: list[Affine], ops: Dialect) -> Replace:
    last, value, steps = chain[-1], partial[-1].x, _steps(partial[-1])
    dtype = value.dtype
    assert dtype is not None
    check_same_cancellations(chain, partial, dtype)
    for operation, part in steps:
        name = f"{last.name}/{operation.value.capitalize()}"
        value = ops.binary(operation, value, ops.constant(part, dtype, f"{name}/constant"), last, name)
    return Replace([value], f"Merged {len(chain)} operations with constants into {len(steps)}")

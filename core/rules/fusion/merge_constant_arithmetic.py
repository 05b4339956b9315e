from itertools import accumulate

import numpy as np

from core.engine.context import Context
from core.engine.matching import (
    only_reader,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.operations import ARITHMETIC, Operation
from core.graph.proposals import Replace
from core.graph.tensor import Array
from core.rules.helpers.affine import Affine, affine_of, fits
from core.rules.helpers.regrouping import check_same_cancellations, is_large, is_moderate_scale

_LONGEST_CHAIN = 3
_MOST_CANCELLED = 100


@rule(
    "merge-constant-arithmetic",
    "A chain of Mul, Div, Add and Sub with constants becomes at most one Mul and one Add.",
    stage=Stage.FUSE,
    on=ARITHMETIC,
    after=("fuse-scale-and-bias",),
    formats=ONNX_AND_TFLITE,
    bound=REGROUPED,
    floats_only=True,
    examples=["(x[2, 3] * 0.3 + 0.7) * 1.9"],
)
def merge_constant_arithmetic(node: Node, ctx: Context) -> Replace | None:
    """(x * a + b) * c  ->  x * (a * c) + b * c"""
    if not any(v.constant for v in node.operands) or not any(
        _is_arithmetic(v.producer, ctx.ops) for v in node.operands
    ):
        return None
    chain: list[Node] = []
    links: list[Affine] = []
    earlier: Node | None = node
    while (
        earlier
        and len(chain) < _LONGEST_CHAIN
        and _is_arithmetic(earlier, ctx.ops)
        and (link := affine_of(earlier, ctx.ops))
    ):
        chain, links = [earlier, *chain], [link, *links]
        partial = list(accumulate(links, Affine.then))
        if len(_steps(partial[-1])) < len(chain):
            return _merged(chain, partial, ctx) if _stays_in_range(links, partial) else None
        earlier = link.x.producer if only_reader(link.x) else None
    return None


def _is_arithmetic(node: Node | None, ops: Dialect) -> bool:
    return node is not None and ops.operation(node) in ARITHMETIC and any(value.constant for value in node.operands)


def _steps(affine: Affine) -> list[tuple[Operation, Array]]:
    parts = ((Operation.MUL, affine.scale), (Operation.ADD, affine.shift))
    return [(operation, part) for operation, part in parts if part is not None]


def _stays_in_range(links: list[Affine], partial: list[Affine]) -> bool:
    whole = partial[-1]
    largest = max(part.size for link in links for _, part in _steps(link))
    if not all(fits(part, whole.x) and part.size <= largest for _, part in _steps(whole)):
        return False
    if any(is_large(link.shift) for link in links) or not all(is_moderate_scale(part.scale) for part in partial):
        return False
    # If large shifts cancel, merging them would bring back the digits that the original rounds away.
    shifts = [tail.shift for tail in accumulate(reversed(links), lambda later, link: link.then(later))]
    return whole.shift is None or not any(
        shift is not None and np.any(np.abs(shift) > _MOST_CANCELLED * np.abs(whole.shift)) for shift in shifts
    )


def _merged(chain: list[Node], partial: list[Affine], ctx: Context) -> Replace:
    last, value, steps = chain[-1], partial[-1].x, _steps(partial[-1])
    dtype = value.dtype
    assert dtype is not None
    check_same_cancellations([(ctx.ops.operation(node), node) for node in chain], partial, dtype)
    for operation, part in steps:
        name = f"{last.name}/{operation.value.capitalize()}"
        value = ctx.build.binary(operation, value, ctx.build.constant(part, dtype, f"{name}/constant"), last, name)
    return Replace([value], f"Merged {len(chain)} operations with constants into {len(steps)}")

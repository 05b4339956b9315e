import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, sizes_of, type_of

_MOST_ELEMENTS = 1 << 24


@rule(
    "spell-out-trilu",
    "Trilu becomes a choice by a constant triangle.",
    on="Trilu",
    formats=ONNX,
    floats_only=True,
    examples=["Trilu(x[n, 3, 4])", "Trilu(x[3, 4], upper=0)"],
)
def spell_out_trilu(node: Node, ctx: Context) -> Replace:
    f, x = Formula(node, ctx), node.operands[0]
    (rows, columns), diagonal = sizes_of(x, -2, -1), ints_in(node.input(1)) if node.input(1) else [0]
    if not diagonal or rows * columns > _MOST_ELEMENTS:
        raise Declined("its diagonal is computed, or its triangle is too large to store")
    distance = np.arange(columns) - np.arange(rows)[:, None]
    kept = distance >= diagonal[0] if node.attrs.get("upper", 1) else distance <= diagonal[0]
    result = f("And", x, kept) if type_of(x).kind == "b" else f("Where", kept, x, 0)
    return Replace([result], "Chose by a constant triangle")

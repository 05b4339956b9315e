from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.graph.shapes import is_static
from core.rules.helpers.formula import Formula, sizes_of


@rule(
    "divide-two-rows",
    "A single row is divided beside a copy of itself, for a device that divides only matrices.",
    on="Div",
    formats=ONNX,
    floats_only=True,
    examples=["x[1, 1, 6] / exp(y[1, 1, 1])"],
)
def divide_two_rows(node: Node, ctx: Context) -> Replace | None:
    shape = node.output.shape
    if not is_static(shape) or sum(size != 1 for size in shape) != 1 or any(v.constant for v in node.operands):
        return None
    f = Formula(node, ctx)
    a, b = (f.reshape(value, (1, 1, 1, max(sizes_of(value), default=1))) for value in node.operands)
    quotients = f("Div", f("Concat", a, a, axis=2), b)
    return Replace([f.reshape(f.cut(quotients, 2, 0, 1), shape)], "Divided it as two rows, and kept one")

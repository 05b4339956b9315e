from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
)
from core.engine.patterns import Anything, of
from core.engine.rule import ONNX, Stage, rule
from core.graph.accuracy import LAST_BITS
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace

_X, _ROOT = Anything(), of(Operation.SQRT, Anything())
# Only for a square root: the reciprocal of another number may overflow where the quotient does not.
_PRODUCT = _X * (of(Operation.RECIPROCAL, _ROOT) | of(Operation.DIV, 1, _ROOT))


@rule(
    "divide-by-root",
    "`x * (1 / sqrt(y))` becomes `x / sqrt(y)`, which is how runtimes know an RMS norm.",
    on=Operation.MUL,
    stage=Stage.FUSE,
    formats=ONNX,
    bound=LAST_BITS,
    floats_only=True,
    examples=["x[2, 3] * reciprocal(sqrt(exp(y[2, 1])))"],
)
def divide_by_root(node: Node, ctx: Context) -> Replace | None:
    if not any(feeds_only(value, "Reciprocal", "Div") for value in node.operands):
        return None
    if (found := _PRODUCT.match(node, ctx.ops)) is None:
        return None
    quotient = ctx.build.binary(Operation.DIV, found[_X], found[_ROOT], node, f"{node.name}/Div")
    return Replace([quotient], "Divided by the root itself")

from core.engine.context import Context
from core.engine.rule import Stage, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace


@rule(
    "decompose-sub",
    "`a - b` becomes `a + (-1 * b)`: `<node>/Power` and `<node>/Add`.",
    on=Operation.SUB,
    stage=Stage.NORMALIZE,
    after=("apply-new-shapes",),
    examples=["x[2, 3] - y[2, 3]", "x[2, 3] - w[3]"],
)
def decompose_sub(node: Node, ctx: Context) -> Replace:
    a, b = node.operands
    negated = ctx.build.negate(b, like=node, name=f"{node.name}/Power")
    total = ctx.build.add(a, negated, like=node, name=f"{node.name}/Add")
    how = "the negated constant" if negated.constant else f"-1 * {b.name!r}"
    return Replace([total], f"Replaced the subtraction by adding {how}")

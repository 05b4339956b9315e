from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.inlining import Inliner

_MOST_ROUNDS = 512


@rule(
    "unroll-while",
    "A WHILE whose constants decide that it runs up to 512 rounds becomes that many copies of its body.",
    on="WHILE",
    formats=TFLITE,
    examples=['repeat(3, "tanh(a[2, 3] * w[3])", x[2, 3])'],
    floats_only=True,
)
def unroll_while(node: Node, ctx: Context) -> Replace | None:
    condition, body = (ctx.ops.called_graph(node, f"{part}SubgraphIndex") for part in ("cond", "body"))
    inliner, state = Inliner(ctx), node.operands
    for rounds in range(_MOST_ROUNDS + 1):
        goes_on = inliner.call(condition, state, node.name)[0].constant
        if goes_on is None or goes_on.size != 1:
            raise Declined("how often it runs depends on the data")
        if not goes_on.array().item():
            return Replace(inliner.results_for_caller(state, node), f"Unrolled its {rounds} rounds")
        state = inliner.call(body, state, f"{node.name}/Round{rounds}")
    raise Declined(f"it runs more than {_MOST_ROUNDS} rounds")

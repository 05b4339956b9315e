from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.inlining import Inliner


@rule(
    "inline-composite",
    "A STABLEHLO_COMPOSITE becomes the operators of its decomposition.",
    on="STABLEHLO_COMPOSITE",
    formats=TFLITE,
    examples=['composite("exp(a[2, 3]) * w[3] + a", x[2, 3])'],
    floats_only=True,
)
def inline_composite(node: Node, ctx: Context) -> Replace | None:
    body, inliner = ctx.ops.called_graph(node, "decompositionSubgraphIndex"), Inliner(ctx)
    results = inliner.results_for_caller(inliner.call(body, node.operands, node.name), node)
    return Replace(results, f"Inlined {body.name!r}")

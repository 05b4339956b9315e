from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.infinities import BECOMES_FINITE, check_is_finite


@rule(
    "decompose-activation",
    "RELU_0_TO_1 and PRELU of floats are spelt out with MAXIMUM and MINIMUM.",
    on=("RELU_0_TO_1", "PRELU"),
    formats=TFLITE,
    examples=["RELU_0_TO_1(x[2, 3])", "PRELU(x[2, 3, 4], w[3, 1])"],
    floats_only=True,
)
def decompose_activation(node: Node, ctx: Context) -> Replace | None:
    x, name = node.operands[0], node.name
    if x.dtype != "float32":
        return None

    def apply(operation: Operation, a: Value, b: Value | float) -> Value:
        other = b if isinstance(b, Value) else ctx.build.constant(b, "float32", f"{name}/bound")
        return ctx.build.binary(operation, a, other, node, f"{name}/{operation.title()}")

    positive = apply(Operation.MAX, x, 0)
    if node.op == "RELU_0_TO_1":
        return Replace([apply(Operation.MIN, positive, 1)], "Clipped with MAXIMUM and MINIMUM")
    check_is_finite(x, ctx, BECOMES_FINITE)
    negative = apply(Operation.MUL, apply(Operation.MIN, x, 0), node.operands[1])
    return Replace([apply(Operation.ADD, positive, negative)], "Added its positive part and its scaled negative one")

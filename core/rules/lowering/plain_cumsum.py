from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.contents import ints_in
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.rules.helpers.padding import framed
from core.rules.helpers.views import cut, fixed_sizes


@rule(
    "plain-cumsum",
    "An exclusive or reversed CUMSUM becomes a plain one, of an operand that is shifted or reversed.",
    on="CUMSUM",
    formats=TFLITE,
    bound=REORDERED,
    examples=["CUMSUM(x[2, 5], [1], exclusive=True, reverse=True)"],
    floats_only=True,
)
def plain_cumsum(node: Node, ctx: Context) -> Replace | None:
    x, axes, name = node.operands[0], ints_in(node.input(1)), node.name
    if not (node.attrs.get("exclusive") or node.attrs.get("reverse")):
        return None
    if not axes or not (sizes := fixed_sizes(x.shape)):
        raise Declined("its axis is not constant")
    axis = axes[0] % len(sizes)

    def in_order(value: Value) -> Value:
        inputs = [value, ctx.build.constant([axis], "int32", f"{name}/axes")]
        return ctx.build.op("REVERSE_V2", inputs, f"{name}/Reverse", like=node) if node.attrs["reverse"] else value

    x = in_order(x)
    if node.attrs["exclusive"]:
        x = framed(x, [(int(other == axis), 0) for other in range(len(sizes))], name, ctx)
        x = cut(x, {axis: range(sizes[axis])}, name, ctx)
    (sums,) = ctx.build.copy(node, [x, node.inputs[1]], [sizes], f"{name}/Sums", exclusive=False, reverse=False)
    return Replace([in_order(sums)], "Summed forwards, and with each element itself")

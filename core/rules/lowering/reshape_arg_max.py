from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.rules.helpers.views import around, reshaped, transposed


@rule(
    "reshape-arg-max",
    "An ARG_MAX is reshaped to one batch, and to work along the channels. An ARG_MIN also negates its operand.",
    on=("ARG_MAX", "ARG_MIN"),
    formats=TFLITE,
    examples=["ARG_MAX(x[2, 5, 3], [1])", "ARG_MIN(x[2, 3, 4, 5], [3])"],
)
def reshape_arg_max(node: Node, ctx: Context) -> Replace | None:
    x, axes, name = node.operands[0], ints_in(node.input(1)), node.name
    if not axes or not x.shape:
        raise Declined("its axis or its operand's rank is not constant")
    axis = axes[0] % len(x.shape)
    batch, outer, depth, inner = around(x, axis, axis + 1)
    if node.op == "ARG_MAX" and axis == len(x.shape) - 1 and (axis == 0 or x.shape[0] == batch):
        return None
    if node.op == "ARG_MIN":
        if x.dtype != "float32" and not ctx.ops.is_quantized(x):
            raise Declined(f"the lowest {x.dtype} has no negative")
        x = _negated(x, name, ctx)
    image = transposed(reshaped(x, (batch, outer, depth, inner), name, ctx), (0, 1, 3, 2), name, ctx)
    inputs = [image, ctx.build.constant(3, "int32", f"{name}/axis")]
    found = ctx.build.typed_op("ARG_MAX", inputs, f"{name}/ArgMax", (batch, outer, inner), node.output, **node.attrs)
    return Replace([reshaped(found, node.output.shape, name, ctx)], "Searched along the channels")


def _negated(x: Value, name: str, ctx: Context) -> Value:
    grid = ctx.ops.quantization(x)
    if grid and grid.is_symmetric:
        raise Declined(f"the lowest {x.dtype} has no negative")
    inputs = [x, ctx.build.scalar(-1, x, f"{name}/minus_one")]
    return ctx.build.typed_op("MUL", inputs, f"{name}/Negate", x.shape, grid.mirrored() if grid else x)

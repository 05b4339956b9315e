from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import Bound
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.shapes import NUMPY, output_shape
from core.rules.helpers.integers import grid, requantized, scale_and_zero

_MOST_TERMS = 64


@rule(
    "sum-in-16-bits",
    "8-bit tensors that are dequantized only to be added or subtracted, as for ADD_N, are summed in 16 bits.",
    on=Operation.QUANTIZE,
    formats=TFLITE,
    after=("quantize-float-island",),
    bound=Bound(steps=1),
    examples=[
        "a = dequantize(quantize(x[2, 3], 0.03)); b = dequantize(quantize(y[2, 3], 0.02))\n"
        "quantize(add_all(a, b, a) - dequantize(quantize(z[3], 0.05)), 0.06)"
    ],
    floats_only=True,
)
def sum_in_16_bits(node: Node, ctx: Context) -> Replace | None:
    terms, name = _terms(node.operands[0], ctx), node.name
    if not terms or len({value for value, _ in terms}) < 2 or node.output.dtype not in ("int8", "uint8"):
        return None
    unit = sum(255 * scale_and_zero(value, ctx)[0] for value, _ in terms) / 32000
    # Each term is rounded to the unit once, and twice by the kernel.
    if len(terms) * unit > scale_and_zero(node.output, ctx)[0] / 2:
        raise Declined("its result's scale is too fine for a sum in 16 bits")
    on = grid("int16", unit)
    total = requantized(terms[0][0], on, name, ctx)
    for value, is_added in terms[1:]:
        shape = output_shape([total.shape or (), value.shape or ()], NUMPY)
        inputs = [total, requantized(value, on, name, ctx)]
        total = ctx.build.typed_op("ADD" if is_added else "SUB", inputs, f"{name}/Sum", shape, on)
    return Replace([requantized(total, node.output, name, ctx)], f"Summed its {len(terms)} terms in 16 bits")


def _terms(total: Value, ctx: Context) -> list[tuple[Value, bool]] | None:
    """Each with whether it is added. The first one is."""
    terms: list[tuple[Value, bool]] = []
    pending = [(total, True)]
    for _ in range(2 * _MOST_TERMS):
        if not pending:
            return terms
        value, is_added = pending.pop()
        if (node := value.producer) is None or value.dtype != "float32" or value.shape is None:
            return None
        if ctx.ops.dequantizes(node) and node.operands[0].dtype in ("int8", "uint8"):
            terms.append((node.operands[0], is_added))
        elif is_op(node, "ADD", "ADD_N", "SUB") and ctx.ops.is_plain(node):
            signs = [is_added != (node.op == "SUB" and port == 1) for port in range(len(node.operands))]
            pending += reversed(list(zip(node.operands, signs, strict=True)))
        else:
            return None
    return None

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import LAST_BITS
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.quantization import Quantization

_LARGEST_FACTOR = 2**22
"""QUANTIZE multiplies 9-bit numbers by it in 32 bits."""


@rule(
    "requantize-directly",
    "8-bit integers that pass through floats only to be quantized again go straight into QUANTIZE.",
    on=Operation.QUANTIZE,
    formats=TFLITE,
    bound=LAST_BITS,
    examples=["quantize(dequantize(quantize(x[2, 3], 0.03)), 0.05)"],
    floats_only=True,
)
def requantize_directly(node: Node, ctx: Context) -> Replace | None:
    """quantize(cast(pixels))  ->  quantize(pixels, seen with scale 1)"""
    widening = node.operands[0].producer
    if widening is None or not is_op(widening, "CAST", "DEQUANTIZE") or widening.output.dtype != "float32":
        return None
    source = widening.operands[0]
    grid = ctx.ops.quantization(source)
    if not is_8_bit(source) or not is_8_bit(node.output) or not ctx.ops.quantization(node.output):
        return None
    if widening.op == "DEQUANTIZE" and not (grid and grid.per_tensor):
        return None
    if widening.op == "CAST" and not (grid and grid.per_tensor == (1.0, 0)):
        if grid:
            raise Declined(
                "the CAST ignores its operand's scale, and XNNPACK lets no operator swap one scale for another"
            )
        source = ctx.build.on_grid(source, Quantization(source.dtype, (1.0,), (0,)), f"{node.name}/Scale")
    return Replace([requantized(source, node, ctx)], f"Quantized the integers without the {widening.op} to floats")


def requantized(source: Value, quantize: Node, ctx: Context) -> Value:
    before, after = ctx.ops.quantization(source), ctx.ops.quantization(quantize.output)
    if not before or not after or not 0 < before.scales[0] <= _LARGEST_FACTOR * after.scales[0]:
        raise Declined("the new scale is so much finer than the old one that LiteRT's QUANTIZE would overflow")
    return ctx.build.op("QUANTIZE", [source], quantize.name, like=quantize)


def is_8_bit(value: Value) -> bool:
    return value.dtype is not None and value.dtype.name in ("int8", "uint8")

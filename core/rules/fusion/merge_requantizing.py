import numpy as np

from core.engine.context import Context
from core.engine.matching import (
    only_reader,
)
from core.engine.rule import TFLITE, Stage, rule
from core.graph.accuracy import LAST_BITS
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.graph.quantization import Quantization
from core.rules.lowering.requantize_directly import is_8_bit, requantized


@rule(
    "merge-requantizing",
    "QUANTIZE reads 8-bit integers directly, without a DEQUANTIZE between or a QUANTIZE that loses nothing.",
    on=Operation.QUANTIZE,
    stage=Stage.FUSE,
    formats=TFLITE,
    bound=LAST_BITS,
    examples=["quantize(dequantize(quantize(x[2, 3], 0.03)), 0.05)"],
    floats_only=True,
)
def merge_requantizing(node: Node, ctx: Context) -> Replace | None:
    ops, between = ctx.ops, node.operands[0]
    first = between.producer if only_reader(between) else None
    if first is None or ops.operation(first) not in (Operation.QUANTIZE, Operation.DEQUANTIZE):
        return None
    source = first.operands[0]
    if not is_8_bit(source) or not is_8_bit(node.output) or not (grid := ops.quantization(source)):
        return None
    if (middle := ops.quantization(between)) and _numbers_on(middle) != _numbers_on(grid):
        return None
    return Replace([requantized(source, node, ctx)], f"Quantized {source.name!r} without {first.name!r} between")


def _numbers_on(grid: Quantization) -> tuple[float, int, int]:
    """Equal for int8 and uint8 that are 128 apart."""
    assert grid.dtype is not None and grid.per_tensor is not None
    (scale, zero_point), limits = grid.per_tensor, np.iinfo(grid.dtype)
    return scale, limits.min - zero_point, limits.max - zero_point

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from core.engine.context import Context
from core.engine.matching import real_number
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import EXACT, Bound
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.rules.helpers.functions import Function, function_ending_in, proposed_function, table_of
from core.rules.helpers.integers import grid, requantized, scale_and_zero

_WITH_INTEGER_KERNELS = (
    *("ABS", "ELU", "EXP", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOG", "LOGISTIC", "RELU", "RELU6", "RELU_N1_TO_1"),
    *("RSQRT", "TANH"),
)
_FINER = 64
"""A product of steps that are so much finer is rounded as the float is, where LiteRT's 8-bit MUL rounds twice."""


@rule(
    "quantize-float-island",
    "An operator between DEQUANTIZE and QUANTIZE runs on the integers, if that stays within one step for each of them. "
    "A square, a negation and a product with one number become MUL.",
    on=Operation.QUANTIZE,
    formats=TFLITE,
    after=("requantize-directly",),
    bound=Bound(steps=1),
    examples=[
        "quantize(square(dequantize(quantize(x[2, 3], 0.03))), 0.05)",
        "quantize(elu(dequantize(quantize(x[2, 3], 0.03))), 0.02)",
    ],
    floats_only=True,
)
def quantize_float_island(node: Node, ctx: Context) -> Replace | None:
    """quantize(square(dequantize(x)))  ->  x * x"""
    island = function_ending_in(node, ctx)
    if island is None or len(island.nodes) > 3:
        return None
    if not is_op(island.nodes[0], "DEQUANTIZE") or not (forms := list(_integer_forms(island, ctx))):
        return None
    table, errors = table_of(island, ctx), {}
    for form in forms:
        with suppress(Declined):
            errors[form] = np.abs(table_of(proposed_function(island.source, form), ctx) - table).max()
            if not errors[form]:
                break
    best = min(errors, key=errors.__getitem__, default=None)
    if best is None or errors[best] > 1:
        raise Declined(f"LiteRT has no {island} for {island.source.dtype} that stays within one step")
    return Replace([best], f"Computed {island} on the integers", bound=None if errors[best] else EXACT)


def _integer_forms(island: Function, ctx: Context) -> Iterator[Value]:
    """The cheapest first."""
    x, result, name = island.source, island.result, island.nodes[-1].name
    if len(island.nodes) == 2:
        yield requantized(x, result, name, ctx)
        return
    widening, inner, _ = island.nodes
    numbers = [real_number(value, ctx.ops) for value in inner.operands if value is not widening.output]
    if not ctx.ops.is_plain(inner) or x.rank != result.rank or x.dtype != result.dtype:
        return
    if is_op(inner, *_WITH_INTEGER_KERNELS):
        yield ctx.build.typed_op(inner.op, [x], f"{name}/{inner.op.title()}", result.shape, result, **inner.attrs)
    elif is_op(inner, "NEG") or (is_op(inner, "MUL") and numbers and np.isfinite(numbers[0] or np.nan)):
        factor = ctx.build.scalar((*numbers, -1)[0] or 0, x, f"{name}/factor")
        yield ctx.build.typed_op("MUL", [x, factor], f"{name}/Mul", result.shape, result)
    elif (inner.op, numbers) in (("SQUARE", []), ("MUL", []), ("POW", [2])):
        yield ctx.build.typed_op("MUL", [x, x], f"{name}/Mul", result.shape, result)
        if x.dtype == "int8":
            fine = requantized(x, grid("int16", scale_and_zero(x, ctx)[0] / _FINER), name, ctx)
            wide = grid("int16", scale_and_zero(result, ctx)[0])
            yield requantized(ctx.build.typed_op("MUL", [fine, fine], f"{name}/Mul", x.shape, wide), result, name, ctx)

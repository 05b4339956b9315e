"""A function of each element of one quantized tensor, and its table as the runtime computes it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from core.graph.graph import Node, Value, is_op
from core.graph.model import Fragment
from core.graph.operations import UNARY, Operation
from core.graph.proposals import Declined
from core.graph.tensor import Array
from core.passes.context import Context

SHOWN = (UNARY - {Operation.DEQUANTIZE}) | {Operation.DIV, Operation.POW, Operation.DISCRETE}
"""The nodes that may end a function which a device lacks."""
_MOST_NODES = 32
_OF_POSITIVE_NUMBERS = ("SQRT", "RSQRT", "LOG")


@dataclass(frozen=True)
class Function:
    source: Value
    nodes: list[Node]
    """In running order."""

    @property
    def result(self) -> Value:
        return self.nodes[-1].output

    def __str__(self) -> str:
        return ", ".join(node.op for node in self.nodes if not is_op(node, "QUANTIZE", "DEQUANTIZE")) or "the rescaling"


def function_ending_in(last: Node, ctx: Context) -> Function | None:
    """One quantized operator, or the floats between a DEQUANTIZE and a QUANTIZE. Constants must be single numbers."""
    if not ctx.ops.is_quantized(last.output) or (is_op(last, "QUANTIZE") and last.operands[0].dtype != "float32"):
        return None
    sources: set[Value] = set()
    nodes: dict[Node, None] = {}

    def take(node: Node, depth: int) -> bool:
        if depth > _MOST_NODES or not (ctx.ops.operation(node) in UNARY or ctx.ops.elementwise(node)):
            return False
        for value in node.operands:
            if value.constant:
                if value.constant.size != 1:
                    return False
            elif ctx.ops.is_quantized(value):
                sources.add(value)
            elif value.producer is None or not (value.producer in nodes or take(value.producer, depth + 1)):
                return False
        nodes[node] = None
        return True

    if not take(last, 0) or len(sources) != 1:
        return None
    (source,) = sources
    grids = [ctx.ops.quantization(value) for value in (source, last.output)]
    is_narrow = {str(source.dtype), str(last.output.dtype)} <= {"int8", "uint8", "int16"}
    return Function(source, list(nodes)) if is_narrow and all(grid and grid.per_tensor for grid in grids) else None


def proposed_function(source: Value, result: Value) -> Function:
    nodes: dict[Node, None] = {}

    def take(value: Value) -> None:
        if value is not source and (node := value.producer) and node not in nodes:
            for operand in node.operands:
                take(operand)
            nodes[node] = None

    take(result)
    return Function(source, list(nodes))


def table_of(function: Function, ctx: Context) -> Array:
    """The result's integer for each of the operand's, from the lowest on."""
    limits = np.iinfo(str(function.source.dtype))
    places = np.arange(2**limits.bits)
    try:
        return results_for(function, places, ctx)
    except Declined:
        grid = ctx.ops.quantization(function.source)
        if not grid or not any(is_op(node, *_OF_POSITIVE_NUMBERS) for node in function.nodes):
            raise
        # Some kernels end the run on a negative number, or on 0. Any result will do for those.
        for first in places[grid.zero_points[0] - limits.min :][:2]:
            with suppress(Declined):
                return np.pad(results_for(function, places[first:], ctx), (first, 0), "edge")
        raise


def results_for(function: Function, places: Array, ctx: Context) -> Array:
    """These entries of its table. The operand gets the shape of `places`."""
    source = function.source
    integers = (places + np.iinfo(str(source.dtype)).min).astype(source.dtype)
    (results,) = ctx.run_alone(Fragment(function.nodes, [source], [function.result]), {source.name: integers})
    return results.reshape(-1).astype(np.int64)

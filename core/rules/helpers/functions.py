"""A function of each element of one quantized tensor, and its table as the runtime computes it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from core.engine.context import Context
from core.graph.graph import Node, Value, is_op
from core.graph.model import Fragment
from core.graph.operations import UNARY, Operation
from core.graph.pieces import nodes_behind
from core.graph.proposals import Declined
from core.graph.tensor import Array

SHOWN = {*UNARY - {Operation.DEQUANTIZE}, Operation.DIV, Operation.POW, Operation.DISCRETE, Operation.SELECT, "SELECT"}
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
    """The fewest nodes that compute its result from one quantized tensor. Their constants must be single numbers."""
    if not ctx.ops.is_quantized(last.output) or (is_op(last, "QUANTIZE") and last.operands[0].dtype != "float32"):
        return None
    nodes: list[Node] = []
    needed = {last.output: None}
    while not nodes or len(needed) > 1 or not all(map(ctx.ops.is_quantized, needed)):
        # The latest first, since the others may be what it is computed from.
        made = [value.producer for value in needed if value.producer]
        node = next((one for one in made if not any(_leads_to(one, other) for other in made)), None)
        if node is None or len(nodes) == _MOST_NODES or not _is_pointwise(node, ctx):
            return None
        nodes.append(node)
        del needed[node.output]
        needed |= {value: None for value in node.operands if not value.constant}
    if not needed:
        return None
    (source,) = needed
    grids = [ctx.ops.quantization(value) for value in (source, last.output)]
    is_narrow = {str(source.dtype), str(last.output.dtype)} <= {"int8", "uint8", "int16"}
    function = Function(source, _nodes_between(last.output, [source]))
    return function if is_narrow and all(grid and grid.per_tensor for grid in grids) else None


def _leads_to(node: Node, later: Node) -> bool:
    near = [later]
    for other in islice(near, _MOST_NODES):
        near += [value.producer for value in other.operands if value.producer and value.producer not in near]
    return node in near[1:]


def _is_pointwise(node: Node, ctx: Context) -> bool:
    is_alike = is_op(node, "SELECT") and len({value.shape for value in node.operands}) == 1
    is_listed = ctx.ops.operation(node) in UNARY or ctx.ops.elementwise(node) or is_alike
    return bool(is_listed) and all(value.constant.size == 1 for value in node.operands if value.constant)


def _nodes_between(result: Value, sources: Sequence[Value]) -> list[Node]:
    return nodes_behind([result], lambda node: not any(value in sources for value in node.outputs))


def proposed_function(source: Value, result: Value) -> Function:
    return Function(source, _nodes_between(result, [source]))


def computed(result: Value, feeds: Mapping[Value, Array], ctx: Context) -> Array:
    """What the runtime gives for a value, proposed or not, when those that it is made from hold these integers."""
    fragment = Fragment(_nodes_between(result, list(feeds)), list(feeds), [result])
    (array,) = ctx.run_alone(fragment, {value.name: given.astype(value.dtype) for value, given in feeds.items()})
    return array.astype(np.int64)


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
    integers = places + np.iinfo(str(function.source.dtype)).min
    return computed(function.result, {function.source: integers}, ctx).reshape(-1)

import math
from collections.abc import Hashable

from core.engine.context import Context
from core.engine.matching import operand_identities
from core.engine.rule import Stage, rule
from core.graph.builder import CONSTANT_GROWTH_BYTES, rewritable_constant
from core.graph.contents import ints_in
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.roles import Role
from core.graph.shapes import (
    is_static,
    show,
)
from core.graph.tensor import MOST_BYTES_COMPARED, Array


@rule(
    "fold-constants",
    "Computes the nodes that depend only on constants or on known shapes. Leaves random and custom ops, "
    "the dequantization of weights, and results that would make the file grow by more than 64 KiB.",
    stage=Stage.FOLD,
    on=None,
    refines_shapes=True,
    folds_shape_arithmetic=True,
    examples=["x[2, 3] * (w[2, 3] + w2[2, 3])"],
    floats_only=True,
)
def fold_constants(node: Node, ctx: Context) -> Replace | None:
    if len(node.outputs) == 1 and node.output.contents is not None and (known := ints_in(node.output)) is not None:
        assert node.output.dtype is not None
        contents = ctx.build.constant(node.output.contents, node.output.dtype, node.name)
        return Replace([contents], f"Its result is always {known}") if node.output.uses else None
    operands = node.operands
    if not operands or not (operands[0].constant or ctx.ops.has_role(node, Role.READS_SHAPE)):
        return None
    operation = ctx.ops.operation(node)
    if operation is Operation.SHAPE and is_static(known_shape := operands[0].shape) and node.output.dtype is not None:
        if ctx.ops.may_be_resized(operands[0]):
            raise Declined("the model could no longer be given other input sizes; settle them with `input_shapes`")
        return Replace(
            [ctx.build.constant(known_shape, node.output.dtype, node.name)], f"The shape is always {list(known_shape)}"
        )
    if not all(value.constant for value in operands) or not any(out.uses for out in node.outputs):
        return None
    if ctx.ops.signature(node) is None or ctx.ops.unpacks(node) or (ctx.ops.stores_new_shapes and node.new_shapes):
        return None
    if ctx.ops.quantizes(node) and not any(map(ctx.ops.is_quantized, operands)):
        return None  # Compilers read the quantization from this node.
    tensor = rewritable_constant(operands[0])
    if tensor and operation is Operation.RESHAPE and is_static(shape := node.output.shape):
        if math.prod(shape) != tensor.size:
            raise Declined("the shape does not fit the constant")
        return Replace([Value(node.name, tensor.dtype, shape, tensor.reshaped(shape))], "Reshaped the constant itself")
    _check_growth(node)
    if (
        tensor
        and operation is Operation.TRANSPOSE
        and (axes := ctx.ops.permutation(node))
        and is_static(shape := node.output.shape)
    ):
        moved = tensor.mapped(lambda array: array.transpose(axes), shape)  # Computed when it is written.
        return Replace([Value(node.name, tensor.dtype, shape, moved)], "Transposed the constant itself")
    results = [ctx.build.constant(array, array.dtype, node.name) for array in _evaluated(node, ctx)]
    for output, result in zip(node.outputs, results, strict=True):
        if result.shape != output.shape:
            raise Declined(f"the runtime gives {show(result.shape)}, where the model has {show(output.shape)}")
    return Replace(results, "Computed its result from its constant operands")


def _evaluated(node: Node, ctx: Context) -> list[Array]:
    """Caches results, since each layer repeats the same few computations and loading one into a runtime is slow."""
    known: dict[Hashable, list[Array]] = ctx.memory[fold_constants.name]
    key = ctx.ops.signature(node), operand_identities(node, ctx.ops)
    if key in known:
        return known[key]
    results = ctx.evaluate(node)
    if sum(array.nbytes for array in results) <= MOST_BYTES_COMPARED:
        known[key] = results
    return results


def _check_growth(node: Node) -> None:
    size = 0
    for output in node.outputs:
        if output.dtype is None or output.dtype.kind == "O" or not is_static(output.shape):
            raise Declined("its result is no tensor of numbers whose size is known beforehand")
        size += math.prod(output.shape) * output.dtype.itemsize
    # A constant that is only ever sliced is removed once all its slices are folded.
    alone = {
        v
        for v in node.operands[: 1 if node.op == "Slice" else None]
        if all(r is node or _is_piece(r, node) for r, _ in v.uses)
    }
    growth = size - sum(value.constant.nbytes for value in alone if value.constant)
    if growth > CONSTANT_GROWTH_BYTES:
        raise Declined(f"its result would add {growth:,} bytes to the file")


def _is_piece(reader: Node, node: Node) -> bool:
    return reader.op == node.op == "Slice" and all(value.constant for value in reader.operands)

from core.engine.context import Context
from core.engine.matching import (
    data_operands,
    sees_operands_as_they_are,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.builder import rewritable_constant
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.operations import BROADCASTING, UNARY, Operation
from core.graph.proposals import Replace
from core.graph.shapes import (
    pad_left,
)

_MOST_NODES = 16
_PASSED = (BROADCASTING | UNARY) - {Operation.PRELU}


@rule(
    "cancel-transposes",
    "Transposes that undo each other across elementwise nodes go, where that leaves fewer of them.",
    on=Operation.TRANSPOSE,
    stage=Stage.CLEAN_UP,
    after=("merge-layouts",),
    formats=ONNX_AND_TFLITE,
    examples=["transpose(tanh(transpose(x[2, 3, 4], [0, 2, 1]) * w[3]) + transpose(y[2, 3, 4], [0, 2, 1]), [0, 2, 1])"],
)
def cancel_transposes(node: Node, ctx: Context) -> Replace | None:
    ops, permutation = ctx.ops, ctx.ops.permutation(node)
    if not permutation or not (between := _nodes_before(node, ops)):
        return None
    made = {inner.output for inner in between}
    starts = dict.fromkeys(value for inner in between for value in data_operands(inner, ops) if value not in made)
    sources = {value: source for value in starts if (source := _before_inverse_transpose(value, permutation, ops))}
    others = [value for value in starts if value not in sources and not value.constant]
    freed = [value for value in sources if all(reader in between for reader, _ in value.uses)]
    if not sources or len(others) > len(freed) or not all(_can_transpose(v, len(permutation), ops) for v in starts):
        return None
    if others and any(ops.operation(inner) in (Operation.QUANTIZE, Operation.DEQUANTIZE) for inner in between):
        return None  # A transpose would land between the two nodes that round one result.
    new = {value: sources.get(value) or _transposed(value, permutation, node, ctx) for value in starts}
    for inner in between:
        data = [new[value] for value in data_operands(inner, ops)]
        held = pad_left(inner.output.shape or (), len(permutation))
        # A single number keeps its own rank.
        shape = data[0].shape if ops.operation(inner) in UNARY else tuple(held[axis] for axis in permutation)
        new[inner.output] = ctx.build.rebuild(inner, [*data, *inner.inputs[len(data) :]], shape, inner.name)
    return Replace([new[node.operands[0]]], "Computed what comes before it in its layout")


def _nodes_before(transpose: Node, ops: Dialect) -> list[Node]:
    """The elementwise nodes whose results reach nothing else, in running order."""
    found, pending = {transpose: None}, transpose.operands[:1]
    while pending and len(found) <= _MOST_NODES:
        value = pending.pop()
        node = value.producer
        if node is None or node in found or node.graph is not transpose.graph or ops.operation(node) not in _PASSED:
            continue
        is_placed_plainly = ops.operation(node) in UNARY or sees_operands_as_they_are(node, ops)
        has_all_axes = value.rank == transpose.output.rank or ops.dequantizes(node)
        if (
            is_placed_plainly
            and has_all_axes
            and not ops.has_side_effects(node)
            and all(r in found for r, _ in value.uses)
        ):
            found[node] = None
            pending += data_operands(node, ops)
    return list(found)[:0:-1]


def _before_inverse_transpose(value: Value, permutation: list[int], ops: Dialect) -> Value | None:
    """The operand of the transpose that gives the value, if `permutation` undoes that transpose."""
    node = value.producer
    first = ops.permutation(node) if node and ops.operation(node) is Operation.TRANSPOSE else None
    is_undone = first and len(first) == len(permutation) and [first[axis] for axis in permutation] == sorted(first)
    return node.operands[0] if node and is_undone else None


def _can_transpose(value: Value, rank: int, ops: Dialect) -> bool:
    grid = ops.quantization(value)
    return (not grid or grid.axis is None) and bool(
        rewritable_constant(value) if value.constant else value.rank == rank
    )


def _transposed(value: Value, permutation: list[int], last: Node, ctx: Context) -> Value:
    if (tensor := value.constant) is None:
        return ctx.build.transpose(value, permutation, f"{last.name}/Operand")
    if tensor.size == 1:
        return value
    padded = (1,) * (len(permutation) - len(tensor.shape)) + tensor.shape
    moved = tensor.reshaped(padded).mapped(
        lambda array: array.transpose(permutation), tuple(padded[a] for a in permutation)
    )
    return ctx.build.derive_constant(value, moved, "transposed")

from collections.abc import Hashable
from operator import attrgetter

from core.engine.context import Context
from core.engine.matching import (
    can_stand_for,
    feeds_only,
    is_available,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.contents import dims_in
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.graph.shapes import (
    Shape,
    is_static,
    show,
)

_FIRST_SHAPE_RANGE_OPSET = 15


@rule(
    "fold-shapes",
    "Simplifies arithmetic on dynamic sizes: a computed Reshape target becomes a constant with -1, and in ONNX with 0, "
    "and a list of sizes is computed once.",
    stage=Stage.FOLD,
    on=None,
    formats=ONNX_AND_TFLITE,
    after=("inline-if",),
    folds_shape_arithmetic=True,
    examples=["reshape(x[n, 2, 3], [size(x, 0), 6])"],
)
def fold_shapes(node: Node, ctx: Context) -> Replace | None:
    if len(node.outputs) != 1:
        return None
    if node.output.contents is not None and (found := _reuse(node, ctx) or _shorten(node, ctx)):
        return found
    target = node.input(1)
    if target is None or target.constant or node.output.shape is None or not ctx.ops.derives_target(node):
        return None
    if ctx.ops.operation(node) is not Operation.RESHAPE:
        return None
    reshaped = ctx.build.single_reshape(node.operands[0], node.output.shape, node.name, like=node)
    return Replace([reshaped], f"Its computed target is always {show(node.output.shape)}") if reshaped else None


def _reuse(node: Node, ctx: Context) -> Replace | None:
    value = node.output
    if (key := _sizes_held(value)) is None:
        return None
    known: dict[Hashable, Value] = ctx.memory[fold_shapes.name]
    # Start from the earliest value that holds each list of sizes, since nodes may be visited backwards.
    if not known and node.graph:
        last_first = sorted(node.graph.nodes, key=attrgetter("order"), reverse=True)
        held = [other.output for other in last_first if len(other.outputs) == 1]
        known |= {_sizes_held(other): other for other in held if other.contents is not None}
    twin = known.get(key)
    if twin is None or twin is value or not is_available(twin, node):
        known[key] = value
        return None
    if not can_stand_for(twin, value):
        return None
    return Replace([twin], f"{twin.name!r} already holds these sizes")


def _sizes_held(value: Value) -> Hashable | None:
    """None unless all are known, and some of them dynamic."""
    sizes = tuple(dims_in(value) or ())
    return None if None in sizes or is_static(sizes) else (value.dtype, value.shape, sizes)


def _shorten(node: Node, ctx: Context) -> Replace | None:
    """unsqueeze(gather(shape(x), 1))  ->  shape(x)[1:2], or gather(shape(x), [1])"""
    sizes = tuple(dims_in(node.output) or ())
    if (
        is_op(node, "Shape")
        or node.output.rank != 1
        or None in sizes
        or is_static(sizes)
        or node.output.dtype != "int64"
    ):
        return None
    source = node.operands[0]
    for _ in range(4):
        if source.producer is None or is_op(source.producer, "Shape") or source.contents is None:
            break
        source = source.producer.operands[0]
    if source.producer is None or not is_op(source.producer, "Shape"):
        return None
    tensor = source.producer.operands[0]
    start = _find(sizes, tensor.shape or ())
    description = f"Took the sizes straight from the shape of {tensor.name!r}"
    if start is not None and ctx.ops.has_opset(_FIRST_SHAPE_RANGE_OPSET):
        return Replace([ctx.build.op("Shape", [tensor], node.name, start=start, end=start + len(sizes))], description)
    listed = dims_in(source) or []
    if is_op(node, "Concat") and any(is_op(part.producer, "Slice") for part in node.operands):
        return None  # `gather-to-slice` makes this of a Gather, and the two would undo each other without end.
    if set(sizes) <= set(listed) and feeds_only(node.operands[0], "Gather", "Unsqueeze", "Slice", "Cast"):
        indices = ctx.build.constant([listed.index(size) for size in sizes], "int64", f"{node.name}/indices")
        return Replace([ctx.build.op("Gather", [source, indices], node.name)], description)
    return None


def _find(sizes: Shape, shape: Shape) -> int | None:
    return next((start for start in range(len(shape)) if shape[start : start + len(sizes)] == sizes), None)

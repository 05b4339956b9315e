from core.graph.contents import ints_in
from core.graph.dialect import Dialect
from core.graph.editor import can_take_name
from core.graph.graph import Node, is_op
from core.graph.proposals import Replace, Rewire
from core.graph.shapes import same_shape, show
from core.graph.vocabulary import Kind
from core.passes.matching import only_reader
from core.passes.rule import rule


@rule("merge-reshapes", "A chain of reshapes, squeezes, unsqueezes and transposes of ones becomes one node, or none.")
def merge_reshapes(node: Node, ops: Dialect) -> Replace | Rewire | None:
    if not _keeps_order(node, ops) or node.output.shape is None:
        return None
    first = node.operands[0].producer
    if first is None:
        return None
    if not _keeps_order(first, ops):
        return _keep_gathered_axis(node, first, ops)
    source, shape = first.operands[0], node.output.shape
    if same_shape(source.shape, shape) and not (node.output.is_output and not can_take_name(source, node.output)):
        return Replace([source], f"It undoes {first.name!r}")
    if only_reader(first.output) is None:
        return None
    if merged := ops.single_reshape(source, shape, node.name, like=node):
        return Replace([merged], f"Reshaped straight from {show(source.shape)} to {show(shape)}")
    # In ONNX, a 0 in the target copies a size from the operand.
    if is_op(node, "Reshape") and ops.opset and (target := ints_in(node.input(1))) and 0 not in target:
        return Rewire(f"Its target does not depend on {first.name!r}", {0: source})
    return None


def _keep_gathered_axis(node: Node, gather: Node, ops: Dialect) -> Replace | None:
    """unsqueeze(gather(x, 1))  ->  gather(x, [1])"""
    found = ops.gathered(gather) if is_op(gather, "Gather") and only_reader(gather.output) else None
    if found is None or found.indices.ndim != 1 or (shape := gather.output.shape) is None:
        return None
    if not same_shape(node.output.shape, (*shape[: found.axis], 1, *shape[found.axis :])):
        return None
    inputs = [gather.operands[0], ops.constant(found.indices, found.indices.dtype, f"{gather.name}/indices")]
    return Replace(
        [ops.rebuild(gather, inputs, node.output.shape, gather.name)], f"{gather.name!r} keeps the axis instead"
    )


def _keeps_order(node: Node, ops: Dialect) -> bool:
    kind = ops.kind(node)
    if kind is not Kind.TRANSPOSE:
        return kind is Kind.RESHAPE
    shape, permutation = node.operands[0].shape, ops.permutation(node)
    if shape is None or permutation is None or len(shape) != len(permutation):
        return False
    wide = [axis for axis in permutation if shape[axis] != 1]
    return wide == sorted(wide)

from core.graph.dialect import Dialect
from core.graph.editor import can_take_name
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.graph.vocabulary import Kind
from core.passes.matching import only_reader
from core.passes.rule import rule


@rule("merge-transposes", "Two transposes in a row become one, or none.", ("onnx", "tflite"))
def merge_transposes(node: Node, ops: Dialect) -> Replace | None:
    first = node.operands[0].producer if ops.kind(node) is Kind.TRANSPOSE else None
    if first is None or ops.kind(first) is not Kind.TRANSPOSE:
        return None
    inner, outer, source = ops.permutation(first), ops.permutation(node), first.operands[0]
    if inner is None or outer is None or len(inner) != len(outer):
        return None
    permutation = [inner[axis] for axis in outer]
    if permutation == sorted(permutation) and not (node.output.is_output and not can_take_name(source, node.output)):
        return Replace([source], f"It undoes {first.name!r}")
    if only_reader(first.output) is None:
        return None
    return Replace([ops.transpose(source, permutation, node.name)], f"Transposed by {permutation} at once")

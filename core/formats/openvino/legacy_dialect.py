"""The answers of old IR, up to version 7, to the rules."""

from collections.abc import Iterator

from core.formats.openvino.document import Element
from core.formats.openvino.roles import ROLES
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node
from core.graph.operations import Elementwise, Operation

_OPERATIONS = {
    "sum": Operation.ADD,
    "sub": Operation.SUB,
    "mul": Operation.MUL,
    "prod": Operation.MUL,
    "div": Operation.DIV,
    "max": Operation.MAX,
    "min": Operation.MIN,
    "pow": Operation.POW,
    "squared_diff": Operation.SQUARED_DIFFERENCE,
}
# Old IR has no operator set that would tell a standard layer from a custom one.
_PURE = (
    *("Activation", "BatchNormalization", "Broadcast", "Clamp", "Concat", "Convolution", "Crop", "Deconvolution"),
    *("DetectionOutput", "ELU", "Eltwise", "Flatten", "FullyConnected", "Gather", "Gemm", "Interp", "MVN", "Norm"),
    *("Normalize", "PReLU", "Pad", "Permute", "Pooling", "Power", "PriorBox", "ReLU", "Resample", "Reshape"),
    *("ScaleShift", "Sigmoid", "Slice", "SoftMax", "Split", "Squeeze", "StridedSlice", "TanH", "Tile", "Unsqueeze"),
)


def operation_of(node: Node) -> str:
    return str(node.attrs.get("operation") or "sum").strip().lower()


class LegacyDialect(Dialect):
    op_roles = ROLES

    def elementwise(self, node: Node) -> Elementwise | None:
        if node.op != "Eltwise" or len(node.outputs) != 1 or len(node.inputs) < 2:
            return None
        operation = _OPERATIONS.get(operation_of(node), Operation.DISCRETE)
        is_plain = len(node.inputs) == 2 and (operation is Operation.SUB or not node.attrs.get("coeff"))
        return Elementwise(operation if is_plain else Operation.DISCRETE)

    def has_side_effects(self, node: Node) -> bool:
        return node.op not in _PURE

    def why_malformed(self, node: Node) -> str | None:
        if node.op == "Eltwise" and (len(node.inputs) < 2 or len(node.outputs) != 1):
            return f"has {len(node.inputs)} input ports and {len(node.outputs)} output ports"
        return None

    def op_name(self, node: Node) -> str | None:
        return f"Eltwise({operation_of(node)})" if node.op == "Eltwise" else node.op


def limits_in(net: Element, graph: Graph) -> Iterator[str]:
    """What the passes do not reach in this model."""
    for node in graph.nodes:
        if node.source.element.find("body") is not None:
            yield f"The body of {node.op} {node.name!r} is left as it is: in old IR, bodies are not rewritten."
        if node.op == "Eltwise" and operation_of(node) == "sub" and len(node.inputs) != 2:
            yield f"Eltwise {node.name!r} subtracts {len(node.inputs)} operands, and is not decomposed."
    if net.find("statistics/layer") is not None:
        yield "The int8 statistics are kept by layer name, and new layers have none. Calibrate the result again."

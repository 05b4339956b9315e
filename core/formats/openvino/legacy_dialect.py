"""The answers of old IR, up to version 7, to the passes."""

from collections.abc import Iterator, Sequence

from core.formats.openvino.build import layer, layer_like, successor_name, typed_like
from core.formats.openvino.document import Element
from core.formats.openvino.element_types import precision_of
from core.graph.dialect import Dialect, Elementwise
from core.graph.graph import Graph, Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import Shape, is_static, pad_left, show
from core.graph.vocabulary import Operation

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
    def elementwise(self, node: Node) -> Elementwise | None:
        if node.op != "Eltwise" or len(node.outputs) != 1 or len(node.inputs) < 2:
            return None
        operation = _OPERATIONS.get(operation_of(node), Operation.OTHER)
        is_plain = len(node.inputs) == 2 and (operation is Operation.SUB or not node.attrs.get("coeff"))
        return Elementwise(operation if is_plain else Operation.OTHER)

    def has_side_effects(self, node: Node) -> bool:
        return node.op not in _PURE

    def why_malformed(self, node: Node) -> str | None:
        if node.op == "Eltwise" and (len(node.inputs) < 2 or len(node.outputs) != 1):
            return f"has {len(node.inputs)} input ports and {len(node.outputs)} output ports"
        return None

    def op_name(self, node: Node) -> str | None:
        return f"Eltwise({operation_of(node)})" if node.op == "Eltwise" else node.op

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        build = self.reshape_node if value.dtype is None else super().reshape
        return build(value, shape, name)

    def broadcast(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        build = self.broadcast_node if value.dtype is None else super().broadcast
        return build(value, shape, peers, name)

    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value:
        attrs = {"dim": ",".join(map(str, _sizes(shape)))}
        return layer("Reshape", [value], typed_like(value, name, shape), attrs, opset=None, shared_as=shape)

    def broadcast_node(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        """Tile, one axis at a time: unlike Broadcast, every version has it."""
        full, current = _sizes(shape), pad_left(_sizes(value.shape), len(shape))
        if current != value.shape:
            value = self.reshape_node(value, current, f"{name}/Reshape")
        for axis, size in enumerate(full):
            if current[axis] != size:
                current = (*current[:axis], size, *current[axis + 1 :])
                output = typed_like(value, name if current == full else f"{name}/axis{axis}", current)
                attrs = {"axis": str(axis), "tiles": str(size)}
                value = layer("Tile", [value], output, attrs, opset=None, shared_as=current)
        return value

    def negate(self, value: Value, like: Node, name: str) -> Value:
        if like.attrs.get("coeff"):
            raise Declined("it has `coeff`, which a sum applies and a subtraction may not")
        if unknown := sorted(like.attrs.keys() - {"operation", "coeff"}):
            raise Declined(f"it has the parameter `{unknown[0]}`, whose meaning is not known here")
        if value.dtype is None or value.dtype.kind != "f":
            raise Declined(f"Power computes in floating point, and the operand is {precision_of(value)}")
        attrs = {"power": "1", "scale": "-1", "shift": "0"}
        return layer("Power", [value], typed_like(value, name, value.shape), attrs, opset=None)

    def add(self, a: Value, b: Value, like: Node, name: str) -> Value:
        total = layer_like(like, "Eltwise", [a, b], successor_name(like, name), like.output.shape)
        total.attrs["operation"] = "sum"
        return total.output


def _sizes(shape: Shape | None) -> tuple[int, ...]:
    if not is_static(shape) or 0 in shape:
        raise Declined(f"old IR cannot state the shape {show(shape)}")
    return shape


def limits_in(net: Element, graph: Graph) -> Iterator[str]:
    """What the passes do not reach in this model."""
    for node in graph.nodes:
        if node.source.element.find("body") is not None:
            yield f"The body of {node.op} {node.name!r} is left as it is: in old IR, bodies are not rewritten."
        if node.op == "Eltwise" and operation_of(node) == "sub" and len(node.inputs) != 2:
            yield f"Eltwise {node.name!r} subtracts {len(node.inputs)} operands, and is not decomposed."
    if net.find("statistics/layer") is not None:
        yield "The int8 statistics are kept by layer name, and new layers have none. Calibrate the result again."

"""The axes along which each layer of IR 10 and 11 keeps its indices apart."""

from dataclasses import replace

from core.formats.openvino.document import integer, number
from core.formats.openvino.ops import POINTWISE, stated_broadcast
from core.graph import parallel_axes as axes
from core.graph.graph import Graph, Node, is_op
from core.graph.parallel_axes import Axes, AxesRule, BodyPorts, ParallelAxis, entries_of, ints_at, required, shape_at


def parallel_axes(node: Node) -> Axes | None:
    rule = None if node.domain else _LAYERS.get(node.op)
    return rule(node) if rule else None


def ports_into(node: Node, body: Graph) -> BodyPorts | None:
    if not is_op(node, "If"):
        return None
    port_map = node.source.element.find(body.source.element.tag.replace("body", "port_map"))
    parameters = {value.source.layer.get("id"): value for value in body.inputs}
    results = {result.element.get("id"): result.value for result in body.source.results}
    inputs = {
        parameters[entry.get("internal_layer_id")]: (number(entry, "external_port_id"), None)
        for entry in port_map.iterfind("input")
    }
    outputs = sorted(port_map.iterfind("output"), key=lambda entry: number(entry, "external_port_id"))
    return BodyPorts(inputs, [(results[e.get("internal_layer_id")], None) for e in outputs], {}, node.operands[:1])


def _number(node: Node, name: str, default: int = 0) -> int:
    return required(integer(node.attrs.get(name, str(default))))


def _numbers(node: Node, name: str) -> list[int]:
    return [required(integer(part.strip())) for part in node.attrs.get(name, "").split(",") if part.strip()]


def _flag(node: Node, name: str) -> bool:
    return node.attrs.get(name, "").strip().lower() in ("true", "1")


def _optional_ints(node: Node, port: int) -> list[int]:
    return ints_at(node, port) if node.input(port) else []


def _broadcast(node: Node) -> Axes:
    mode = node.attrs.get("mode", "numpy").lower()
    return axes.expanding(node, ones_stay=mode != "numpy") if mode in ("numpy", "bidirectional") else []


def _interpolate(node: Node) -> Axes:
    version, mode = node.source.element.get("version"), node.attrs.get("coordinate_transformation_mode")
    shifts = mode == "tf_half_pixel_for_nn" and "floor" not in node.attrs.get("nearest_mode", "round_prefer_floor")
    are_sizes = node.attrs.get("shape_calculation_mode", "sizes") == "sizes"
    if version == "opset1":
        port, resized = 1, _numbers(node, "axes")
    elif version == "opset4":
        port, resized = 1 if are_sizes else 2, _optional_ints(node, 3)
    else:
        port, resized = 1, _optional_ints(node, 2)
    if shifts:
        found = axes.all_but(node, resized) if resized else []
    else:
        found = axes.resizing(node, port, are_sizes, resized)
    padded = {axis for name in ("pads_begin", "pads_end") for axis, pad in enumerate(_numbers(node, name)) if pad}
    return [axis for axis in found if axis.result not in padded]


def _mvn(node: Node) -> Axes:
    if node.input(1):
        return axes.all_but(node, ints_at(node, 1))
    return axes.all_but(node, reduced) if (reduced := _numbers(node, "reduction_axes")) else axes.first_axis(node)


def _fake_quantize(node: Node) -> Axes:
    return [replace(axis, broadcasting=range(1, 5)) for axis in axes.elementwise(node, stated_broadcast(node))]


def _attention(node: Node) -> Axes:
    """Only the first axis. The query, the key, the value and the mask broadcast there."""
    ports = [port for port in axes.all_ports(node)[:4] if len(shape_at(node, port)) > 2]
    return axes.elementwise(node, ports=ports)[:1] if ports else []


def _slice(node: Node) -> Axes:
    starts, ends, steps = (entries_of(node.input(port)) for port in (1, 2, 3))
    return axes.slicing(node, starts, ends, steps, _optional_ints(node, 4))


def _strided_slice(node: Node) -> Axes:
    return axes.strided_slicing(node, lambda kind: [at for at, bit in enumerate(_numbers(node, f"{kind}_mask")) if bit])


def _along_axis(node: Node, default: int) -> Axes:
    return axes.all_but(node, [_number(node, "axis", default)])


_ON_IMAGES = (
    *("AdaptiveAvgPool", "AvgPool", "Convolution", "ConvolutionBackpropData", "DepthToSpace", "ExtractImagePatches"),
    *("GRN", "GroupConvolution", "GroupConvolutionBackpropData", "GroupNormalization", "ReorgYolo", "SpaceToDepth"),
)
_REDUCTIONS = ("L1", "L2", "LogicalAnd", "LogicalOr", "Max", "Mean", "Min", "Prod", "Sum")
_LAYERS: dict[str, AxesRule] = {
    **dict.fromkeys((*POINTWISE, "Identity"), axes.every_axis),
    **dict.fromkeys(_ON_IMAGES, axes.first_axis),
    **dict.fromkeys(
        (f"Reduce{kind}" for kind in _REDUCTIONS),
        lambda n: axes.all_but(n, ints_at(n, 1), keeps_axes=_flag(n, "keep_dims")),
    ),
    **dict.fromkeys(("SoftMax", "Softmax", "LogSoftmax", "ShuffleChannels"), lambda n: _along_axis(n, 1)),
    **dict.fromkeys(("NormalizeL2", "LRN", "Split", "VariadicSplit"), lambda n: axes.all_but(n, ints_at(n, 1))),
    **dict.fromkeys(("GRUCell", "RNNCell", "GridSample"), lambda n: axes.only([0], (0, 1))),
    **dict.fromkeys(("LSTMCell", "GRUSequence", "RNNSequence"), lambda n: axes.only([0], (0, 1, 2))),
    # Operator sets differ in the port of its data.
    "BatchNormInference": lambda n: axes.only([0], [p for p in axes.all_ports(n) if len(shape_at(n, p)) > 1]),
    "BatchToSpace": lambda n: axes.batch_to_blocks(n) if ints_at(n, 2)[0] == ints_at(n, 3)[0] == 0 else [],
    "Broadcast": _broadcast,
    "Concat": lambda n: axes.all_but(n, [_number(n, "axis")], axes.all_ports(n)),
    "CumSum": lambda n: axes.all_but(n, _optional_ints(n, 1) or [0]),
    "Einsum": lambda n: axes.einsum(n, n.attrs.get("equation", "")),
    "FakeQuantize": _fake_quantize,
    "Gather": lambda n: axes.gather(n, ints_at(n, 2)[0], _number(n, "batch_dims")),
    "GatherElements": lambda n: axes.by_elements(n, _number(n, "axis"), (0, 1)),
    # Before opset 8 it merges its batch axes.
    "GatherND": lambda n: axes.gather_nd(n, _number(n, "batch_dims")) if _number(n, "batch_dims") < 2 else [],
    "Interpolate": _interpolate,
    "LSTMSequence": lambda n: axes.only([0], (0, 1, 2, 3)),
    "MatMul": lambda n: axes.matmul(n, _flag(n, "transpose_a"), _flag(n, "transpose_b")),
    "MaxPool": lambda n: [ParallelAxis({0: 0}, (0, 0 if _number(n, "axis") > 0 else None))],
    "MVN": _mvn,
    "OneHot": lambda n: axes.inserting(n, [_number(n, "axis", -1)]),
    "Pad": lambda n: axes.padding(n, entries_of(n.input(1)), entries_of(n.input(2))),
    "Roll": lambda n: axes.all_but(n, ints_at(n, 2)),
    "ScaledDotProductAttention": _attention,
    "ScatterElementsUpdate": lambda n: axes.by_elements(n, ints_at(n, 3)[0], (0, 1, 2)),
    "ScatterNDUpdate": axes.scatter_nd,
    "Slice": _slice,
    "SpaceToBatch": lambda n: axes.blocks_to_batch(n) if ints_at(n, 2)[0] == ints_at(n, 3)[0] == 0 else [],
    "Squeeze": lambda n: axes.squeezing(n, _optional_ints(n, 1)),
    "StridedSlice": _strided_slice,
    "Tile": axes.tiling,
    "TopK": lambda n: _along_axis(n, -1),
    "Transpose": lambda n: axes.transposing(ints_at(n, 1) or range(len(shape_at(n)))[::-1]),
    "Unsqueeze": lambda n: axes.inserting(n, ints_at(n, 1)),
}

"""The axes along which each ONNX op keeps its indices apart."""

from dataclasses import replace

from core.formats.onnx.ops import FIRST_SCAN_WITHOUT_BATCH, FIRST_SINGLE_AXIS_SOFTMAX_OPSET, OPERATIONS
from core.graph import parallel_axes as axes
from core.graph.contents import ints_given
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node, is_op
from core.graph.operations import UNARY, Operation
from core.graph.parallel_axes import Axes, AxesRule, BodyPorts, ParallelAxis, entries_of, ints_at, required, shape_at
from core.graph.proposals import Declined
from core.graph.shapes import Dim


def parallel_axes(node: Node, dialect: Dialect) -> Axes | None:
    if node.domain:
        rule = _MICROSOFT.get(node.op) if node.domain == "com.microsoft" else None
    elif node.op in ("Softmax", "LogSoftmax", "Hardmax"):
        if dialect.has_opset(FIRST_SINGLE_AXIS_SOFTMAX_OPSET):
            return axes.all_but(node, [node.attrs.get("axis", -1)])
        return axes.before(node, node.attrs.get("axis", 1))
    elif node.op == "Transpose":
        return axes.transposing(required(dialect.permutation(node)))
    else:
        rule = _STANDARD.get(node.op)
    return rule(node) if rule else None


def ports_into(node: Node, body: Graph, dialect: Dialect) -> BodyPorts | None:
    given, made = body.inputs, body.outputs
    if is_op(node, "If"):
        return BodyPorts({}, [(value, None) for value in made], {}, node.operands)
    if is_op(node, "Loop"):
        carried = dict(zip(given[2:], made[1:], strict=False))
        results = [(value, None if place < len(carried) else 0) for place, value in enumerate(made[1:])]
        inputs = {value: (port, None) for port, value in enumerate(carried, 2)}
        return BodyPorts(inputs, results, carried, [*filter(None, node.inputs[:2]), made[0]])
    if is_op(node, "Scan") and dialect.has_opset(FIRST_SCAN_WITHOUT_BATCH):
        states = len(given) - node.attrs["num_scan_inputs"]
        taken = [None] * states + node.attrs.get("scan_input_axes", [0] * (len(given) - states))
        stacked = [None] * states + node.attrs.get("scan_output_axes", [0] * (len(made) - states))
        carried = dict(zip(given[:states], made, strict=False))
        return BodyPorts(
            dict(zip(given, enumerate(taken), strict=True)), [*zip(made, stacked, strict=True)], carried, []
        )
    return None


def _text(node: Node, name: str, default: str = "") -> str:
    return next((attribute.s.decode() for attribute in node.source.attribute if attribute.name == name), default)


def _listed(node: Node, attribute: str, port: int) -> list[int]:
    return required(ints_given(node, attribute, port))


def _sizes(node: Node, attribute: str, port: int) -> list[Dim]:
    return entries_of(node.input(port)) if node.input(port) else list(node.attrs.get(attribute, []))


def _reduction(node: Node) -> Axes:
    if reduced := _listed(node, "axes", 1):
        return axes.all_but(node, reduced, keeps_axes=bool(node.attrs.get("keepdims", 1)))
    return axes.every_axis(node) if node.attrs.get("noop_with_empty_axes") else []


def _quantizing(node: Node) -> Axes:
    if node.attrs.get("block_size"):
        return []
    return axes.all_but(node, [] if shape_at(node, 1) in ((), (1,)) else [node.attrs.get("axis", 1)])


def _flatten(node: Node) -> Axes:
    rank = len(shape_at(node))
    split = len(range(rank)[: node.attrs.get("axis", 1)])
    return axes.merging(node, range(split), 0) + axes.merging(node, range(split, rank), 1)


def _gemm(node: Node, second: int = 1, bias: int = 2) -> Axes:
    rows, columns = axes.matmul(node, bool(node.attrs.get("transA")), bool(node.attrs.get("transB")), second)
    rank = len(shape_at(node, bias)) if node.input(bias) else 0
    return [
        replace(axis, operands={**axis.operands, bias: place}, broadcasting=[bias]) if place >= 0 else axis
        for axis, place in ((rows, rank - 2), (columns, rank - 1))
    ]


def _integer_matmul(node: Node, second: int, per_row: tuple[int, ...]) -> Axes:
    """`per_row` are the first factor's scale and zero point, which may have an entry for each row."""
    if any(node.input(port) and shape_at(node, port) not in ((), (1,)) for port in per_row):
        raise Declined("it is quantized row by row")
    has_columns = len(shape_at(node, second)) > 1
    return axes.matmul(node, second=second)[: -1 if has_columns else None]


def _normalizing_last_axes(node: Node) -> Axes:
    """The scale and the bias broadcast, and may reach into the axes that are not normalized."""
    ports = [port for port, value in enumerate(node.inputs) if value]
    return [replace(a, broadcasting=ports[1:]) for a in axes.elementwise(node, ports=ports)][
        : node.attrs.get("axis", -1)
    ]


def _batch_normalization(node: Node) -> Axes:
    is_training = node.attrs.get("training_mode") or sum(bool(value.name) for value in node.outputs) > 1
    return [] if is_training else axes.first_axis(node)


def _pad(node: Node) -> Axes:
    pads = list(node.attrs.get("paddings", [])) or _sizes(node, "pads", 1)
    return axes.padding(node, pads[: len(pads) // 2], pads[len(pads) // 2 :], _listed(node, "axes", 3))


def _resize(node: Node) -> Axes:
    mode = _text(node, "coordinate_transformation_mode")
    shifts = mode == "tf_half_pixel_for_nn" and "floor" not in _text(node, "nearest_mode", "round_prefer_floor")
    if shifts or mode == "tf_crop_and_resize" or _text(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
        return axes.all_but(node, node.attrs["axes"]) if "axes" in node.attrs else []
    if "scales" in node.attrs:
        return axes.only(axis for axis, scale in enumerate(node.attrs["scales"]) if scale == 1)
    has_sizes = node.input(3) is not None and shape_at(node, 3) != (0,)
    return axes.resizing(node, 3 if has_sizes else min(2, len(node.inputs) - 1), has_sizes, node.attrs.get("axes", ()))


def _recurrent(node: Node) -> Axes:
    """Ports 4 to 6 are the lengths and the first states."""
    if node.attrs.get("layout"):
        return axes.only([0], (0, 4, 5, 6))
    return [ParallelAxis({0: 1, 4: 0, 5: 1, 6: 1}, (2, 1, 1))]


def _attention(node: Node) -> Axes:
    mask = {3: 0} if node.input(3) and len(shape_at(node, 3)) == 4 else {}
    return [ParallelAxis(dict.fromkeys((0, 1, 2, 4, 5, 6), 0) | mask, 0, broadcasting=[3])]


def _along_axis(node: Node, default: int) -> Axes:
    return axes.all_but(node, [node.attrs.get("axis", default)])


_REDUCTIONS = [op for op, kind in OPERATIONS.items() if kind in (Operation.REDUCE_MEAN, Operation.OTHER_REDUCTION)]
_ON_IMAGES = (
    *("AveragePool", "Conv", "ConvInteger", "ConvTranspose", "DepthToSpace", "GlobalAveragePool", "GlobalLpPool"),
    *("GlobalMaxPool", "GroupNormalization", "InstanceNormalization", "LpPool", "LRN", "QLinearConv", "SpaceToDepth"),
    *("Col2Im", "STFT"),
)
_STANDARD: dict[str, AxesRule] = {
    **{op: axes.every_axis for op, kind in OPERATIONS.items() if kind in UNARY},
    **dict.fromkeys(("Identity", "CastLike"), axes.every_axis),
    **dict.fromkeys(_ON_IMAGES, axes.first_axis),
    **dict.fromkeys((*_REDUCTIONS, "ReduceLogSum", "ReduceLogSumExp"), _reduction),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantizing),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"), _normalizing_last_axes),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
    **dict.fromkeys(
        ("ArgMax", "ArgMin"),
        lambda n: axes.all_but(n, [n.attrs.get("axis", 0)], keeps_axes=bool(n.attrs.get("keepdims", 1))),
    ),
    **dict.fromkeys(("Scatter", "ScatterElements"), lambda n: axes.by_elements(n, n.attrs.get("axis", 0), (0, 1, 2))),
    "Attention": _attention,
    "BatchNormalization": _batch_normalization,
    "Concat": lambda n: axes.all_but(n, [n.attrs.get("axis", 1)], axes.all_ports(n)),
    "CumSum": lambda n: axes.all_but(n, ints_at(n, 1)),
    "DeformConv": lambda n: axes.only([0], (0, 2, 4)),
    "DFT": lambda n: axes.all_but(n, [-1, *(ints_at(n, 2) if n.input(2) else [n.attrs.get("axis", 1), -2])]),
    "Dropout": lambda n: [] if any(_listed(n, "training_mode", 2)) else axes.every_axis(n),
    "Einsum": lambda n: axes.einsum(n, _text(n, "equation")),
    "Expand": lambda n: axes.expanding(n, ones_stay=True),
    "Flatten": _flatten,
    "Gather": lambda n: axes.gather(n, n.attrs.get("axis", 0)),
    "GatherElements": lambda n: axes.by_elements(n, n.attrs.get("axis", 0), (0, 1)),
    "GatherND": lambda n: axes.gather_nd(n, n.attrs.get("batch_dims", 0)),
    "Gemm": _gemm,
    "GridSample": lambda n: axes.only([0], (0, 1)),
    "LpNormalization": lambda n: _along_axis(n, -1),
    "MatMul": axes.matmul,
    "MatMulInteger": lambda n: _integer_matmul(n, 1, (2,)),
    "MaxPool": lambda n: [ParallelAxis({0: 0}, (0, None))],  # Its indices count through the whole batch.
    "MeanVarianceNormalization": lambda n: axes.all_but(n, n.attrs.get("axes", (0, 2, 3))),
    "OneHot": lambda n: axes.inserting(n, [n.attrs.get("axis", -1)]),
    "Pad": _pad,
    "QLinearMatMul": lambda n: _integer_matmul(n, 3, (1, 2)),
    "ReverseSequence": lambda n: [ParallelAxis({0: n.attrs.get("batch_axis", 1), 1: 0}, n.attrs.get("batch_axis", 1))],
    "RotaryEmbedding": lambda n: axes.only([0], (0, 3) if n.input(3) else (0, 1, 2)),
    "ScatterND": axes.scatter_nd,
    "Slice": lambda n: axes.slicing(
        n, _sizes(n, "starts", 1), _sizes(n, "ends", 2), _sizes(n, "steps", 4), _listed(n, "axes", 3)
    ),
    "Split": lambda n: _along_axis(n, 0),
    "Squeeze": lambda n: axes.squeezing(n, _listed(n, "axes", 1)),
    "Tile": axes.tiling,
    "TopK": lambda n: _along_axis(n, -1),
    "Trilu": lambda n: axes.before(n, -2),
    "Unsqueeze": lambda n: axes.inserting(n, _listed(n, "axes", 1)),
}
# What onnxruntime's quantizer and optimizers write.
_MICROSOFT: dict[str, AxesRule] = {
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantizing),
    **dict.fromkeys(("Gelu", "QuickGelu", "QLinearSigmoid", "QLinearLeakyRelu"), axes.every_axis),
    **dict.fromkeys(("BiasGelu", "FastGelu", "MatMulNBits"), lambda n: axes.before(n, -1)),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearConv"), axes.first_axis),
    **dict.fromkeys(("QLinearAdd", "QLinearMul"), lambda n: axes.elementwise(n, ports=(0, 3))),
    "FusedConv": lambda n: axes.only([0], (0, 3)),
    "FusedGemm": _gemm,
    "QGemm": lambda n: _gemm(n, second=3, bias=6)[:1],
    "QLinearConcat": lambda n: axes.all_but(n, [n.attrs.get("axis", 1)], axes.all_ports(n)[2::3]),
    "QLinearSoftmax": lambda n: axes.before(n, n.attrs.get("axis", -1)),
}

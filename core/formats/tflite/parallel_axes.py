"""The axes along which each TFLite operator keeps its indices apart."""

import math

from core.formats.tflite.ops import POINTWISE, REDUCTIONS
from core.graph import parallel_axes as axes
from core.graph.graph import Node
from core.graph.parallel_axes import Axes, AxesRule, ParallelAxis, entries_of, ints_at, shape_at
from core.graph.shapes import is_static


def parallel_axes(node: Node) -> Axes | None:
    rule = None if node.domain else _BUILTIN.get(node.op)
    return rule(node) if rule else None


def _fully_connected(node: Node) -> Axes:
    """Without `keepNumDims`, it cuts its input into rows as long as those of its weights."""
    if node.attrs.get("keepNumDims"):
        return axes.before(node, -1)
    shape, depth = shape_at(node), shape_at(node, 1)[-1]
    splits = (at for at in reversed(range(len(shape))) if is_static(row := shape[at:]) and math.prod(row) == depth)
    return axes.merging(node, range(next(splits, 0)), 0)


def _pad(node: Node) -> Axes:
    pads = entries_of(node.input(1))
    return axes.padding(node, pads[::2], pads[1::2])


def _slice(node: Node) -> Axes:
    found: Axes = []
    cuts = zip(shape_at(node), entries_of(node.input(1)), entries_of(node.input(2)), strict=False)
    for axis, (size, start, length) in enumerate(cuts):
        if (start, length) == (0, -1):
            found += axes.only([axis])
        else:
            found += axes.whole_cut(size, axis, axis, start, length, 1, (2, axis))
    return found


def _strided_slice(node: Node) -> Axes:
    def masked(kind: str) -> list[int]:
        mask = node.attrs.get(f"{kind.replace('_axis', 'Axis')}Mask", 0)
        return [place for place in range(32) if mask >> place & 1]

    return axes.strided_slicing(node, masked)


def _select(node: Node) -> Axes:
    """Its condition is a scalar, a list along the first axis, or of the full shape."""
    condition = len(shape_at(node))
    return [
        ParallelAxis(dict.fromkeys((0, 1, 2) if axis < condition else (1, 2), axis), axis)
        for axis in range(len(shape_at(node, 1)))
    ]


def _reverse_sequence(node: Node) -> Axes:
    axis = node.attrs.get("batchDim", 0)
    return [ParallelAxis({0: axis, 1: 0}, axis)]


_ON_IMAGES = (
    *("AVERAGE_POOL_2D", "CONV_2D", "CONV_3D", "DEPTH_TO_SPACE", "DEPTHWISE_CONV_2D", "L2_POOL_2D", "MAX_POOL_2D"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SPACE_TO_DEPTH"),
)
_ALONG_THE_LAST_AXIS = ("L2_NORMALIZATION", "LOCAL_RESPONSE_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX", "TOPK_V2")
_BUILTIN: dict[str, AxesRule] = {
    **dict.fromkeys((*POINTWISE, "COMPLEX_ABS", "FAKE_QUANT", "IMAG", "REAL", "ZEROS_LIKE"), axes.every_axis),
    **dict.fromkeys(_ON_IMAGES, axes.first_axis),
    **dict.fromkeys(_ALONG_THE_LAST_AXIS, lambda n: axes.before(n, -1)),
    **dict.fromkeys(REDUCTIONS, lambda n: axes.all_but(n, ints_at(n, 1), keeps_axes=bool(n.attrs.get("keepDims")))),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), lambda n: axes.all_but(n, ints_at(n, 1), keeps_axes=False)),
    **dict.fromkeys(("CUMSUM", "REVERSE_V2"), lambda n: axes.all_but(n, ints_at(n, 1))),
    **dict.fromkeys(("ADD_N", "ATAN2"), lambda n: axes.all_but(n, (), axes.all_ports(n))),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), _pad),
    **dict.fromkeys(("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"), lambda n: [ParallelAxis({2: 0}, 0, size_entry=(0, 0))]),
    "BATCH_MATMUL": lambda n: axes.matmul(n, bool(n.attrs.get("adjX")), bool(n.attrs.get("adjY"))),
    "BATCH_TO_SPACE_ND": axes.batch_to_blocks,
    "BROADCAST_TO": lambda n: axes.expanding(n, ones_stay=False),
    "CONCATENATION": lambda n: axes.all_but(n, [n.attrs.get("axis", 0)], axes.all_ports(n)),
    "EMBEDDING_LOOKUP": lambda n: axes.gather(n, 0, data=1, indices=0),
    "EXPAND_DIMS": lambda n: axes.inserting(n, ints_at(n, 1)),
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": lambda n: axes.gather(n, n.attrs.get("axis", 0), n.attrs.get("batchDims", 0)),
    "GATHER_ND": axes.gather_nd,
    "ONE_HOT": lambda n: axes.inserting(n, [n.attrs.get("axis", 0)]),
    "PACK": lambda n: axes.inserting(n, [n.attrs.get("axis", 0)], axes.all_ports(n)),
    "REVERSE_SEQUENCE": _reverse_sequence,
    "RFFT2D": lambda n: axes.before(n, -2),
    "SELECT": _select,
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": axes.blocks_to_batch,
    "SPLIT": lambda n: axes.all_but(n, ints_at(n, 0), ports=[1]),
    "SPLIT_V": lambda n: axes.all_but(n, ints_at(n, 2)),
    "SQUEEZE": lambda n: axes.squeezing(n, n.attrs.get("squeezeDims") or []),
    "STRIDED_SLICE": _strided_slice,
    "TILE": axes.tiling,
    "TRANSPOSE": lambda n: axes.transposing(ints_at(n, 1)),
    "UNPACK": lambda n: axes.all_but(n, [n.attrs.get("axis", 0)], keeps_axes=False),
}

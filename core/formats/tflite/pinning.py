"""Carries pinned input shapes through a graph, by running the part whose shapes follow from them."""

import numpy as np

from core.formats.tflite.ops import SIZED_BY_DATA
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.model import Fragment, Model, RunError
from core.graph.shapes import is_static

# The operands whose values say how large the result is. For any other op that is not listed, none does.
_SIZING_PORTS = {
    **dict.fromkeys(("FILL", "SPLIT", "TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"), (0,)),
    **dict.fromkeys(("RESHAPE", "EXPAND_DIMS", "TILE", "TRANSPOSE", "BROADCAST_TO", "TOPK_V2", "ONE_HOT"), (1,)),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "RFFT2D"), (1,)),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"), (1,)),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN", "SPARSE_TO_DENSE", "DILATE"), (1,)),
    **dict.fromkeys(("SLICE", "SPLIT_V", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), (1, 2)),
    **dict.fromkeys(("SCATTER_ND", "UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_PROD"), (2,)),
    **dict.fromkeys(("UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN"), (2,)),
    "STRIDED_SLICE": (1, 2, 3),
    "RANGE": (0, 1, 2),
}


def carry_shapes(model: Model, graph: Graph) -> None:
    """Raises `RunError` if the graph does not run with its inputs' shapes."""
    known = set(graph.constants)
    """Values that are the same in every run."""
    sized = known | {value for value in graph.inputs if is_static(value.shape)}
    nodes: dict[Node, None] = {}
    for node in graph.ordered():
        ports = _SIZING_PORTS.get(node.op, ())
        follows = all(value in (known if port in ports else sized) for port, value in enumerate(node.inputs) if value)
        if follows and not model.dialect.has_side_effects(node) and not is_op(node, *SIZED_BY_DATA):
            nodes[node] = None
            sized.update(node.outputs)
            if is_op(node, "SHAPE", "RANK") or known.issuperset(node.operands):
                known.update(node.outputs)
        else:
            sized.update(value for value in node.outputs if is_static(value.shape) and value.dtype is not None)
    read = dict.fromkeys(value for node in nodes for value in node.operands)
    inputs = [value for value in read if not value.constant and value.producer not in nodes]
    outputs = [value for node in nodes for value in node.outputs if value.name and not is_static(value.shape)]
    if not outputs:
        return
    feeds = {value.name: _filler(value) for value in inputs}
    results = model.run_fragment(Fragment(list(nodes), inputs, outputs), feeds, model.fragment_runtimes()[-1])
    for value, array in zip(outputs, results, strict=True):
        value.shape = array.shape


def _filler(value: Value) -> np.ndarray:
    if value.dtype is None or not is_static(value.shape):
        raise RunError(f"{value.name!r} is of a type that cannot be made up")
    return np.ones(value.shape, value.dtype)  # Not 0, by which something may divide.

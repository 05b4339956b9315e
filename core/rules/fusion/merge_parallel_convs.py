import numpy as np

from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
)
from core.engine.rule import ONNX, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.affine import plus
from core.rules.helpers.layer import Layer
from core.rules.helpers.regrouping import is_large


@rule(
    "merge-parallel-convs",
    "The sum of two Convs of one input, of which one's window lies in the other's, becomes one Conv.",
    on="Add",
    stage=Stage.FUSE,
    after=("fuse-scale-and-bias",),
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["Conv(x[1, 2, 5, 5], w[3, 2, 3, 3], w2[3], pads=[1, 1, 1, 1]) + Conv(x, w3[3, 2, 1, 1])"],
)
def merge_parallel_convs(node: Node, ctx: Context) -> Replace | None:
    layers = [layer for value in node.operands if (layer := Layer.of(feeds_only(value, "Conv")))]
    if len(layers) != 2:
        return None
    small, large = sorted(layers, key=lambda layer: layer.weights.size)
    x = large.node.operands[0]
    if small.node.operands[0] is not x or (margins := _margins(small, large)) is None:
        return None
    if is_large(small.bias) or is_large(large.bias):
        return None
    added = small.weights
    fused = large.rebuilt(
        x, lambda weights: weights + np.pad(added.array(), margins), plus(small.bias, large.bias), ctx
    )
    return Replace([fused], f"Added the weights of {small.node.name!r} to {large.node.name!r}") if fused else None


def _margins(small: Layer, large: Layer) -> list[tuple[int, int]] | None:
    """The zeros around the small kernel that give it the large one's window."""
    (inner, kernel), attrs = (layer.weights.shape for layer in (small, large)), [small.node.attrs, large.node.attrs]
    rank = len(kernel) - 2
    strides = {tuple(given.get("strides", [1] * rank)) for given in attrs}
    is_dense = all(set(a.get("dilations", [1])) == {1} and a.get("auto_pad", b"NOTSET") == b"NOTSET" for a in attrs)
    if inner[:2] != kernel[:2] or len(inner) != len(kernel) or len(strides) > 1 or not is_dense:
        return None
    more = np.subtract(*(given.get("pads", [0] * 2 * rank) for given in reversed(attrs)))
    if more.min() < 0 or list(more[:rank] + more[rank:]) != list(np.subtract(kernel[2:], inner[2:])):
        return None
    return [(0, 0), (0, 0), *zip(more[:rank].tolist(), more[rank:].tolist(), strict=True)]

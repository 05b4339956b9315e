"""Computes a run of nodes that hand each other tensors of too high a rank at a lower one.

    [1,48,6,4] -reshape-> [2,3,8,6,4] + [1,1,1,6,4] -reshape-> [1,48,6,4]    becomes    [1,48,6,4] + [1,1,6,4]

A proposal replaces one end of the run, with all that leads to it. The other ends share those new nodes in their turn.
"""

from collections.abc import Iterator
from dataclasses import replace

from core.engine.context import Context
from core.engine.matching import can_stand_for
from core.engine.rule import ONNX_AND_TFLITE, Example, rule
from core.graph.accuracy import EXACT, REGROUPED
from core.graph.footprint import footprint
from core.graph.graph import Node, Value
from core.graph.operations import BROADCASTING, REDUCING, UNARY, Operation
from core.graph.proposals import Declined, Replace
from core.graph.shapes import is_static
from core.rules.helpers.ranks import computing, indexing, moving
from core.rules.helpers.ranks.folding import dims_of
from core.rules.helpers.ranks.views import Lowering, Views

_ALONG_AXIS = ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "CumSum", "CUMSUM")
_FINDING = ("ArgMax", "ArgMin", "ARG_MAX", "ARG_MIN")
_ALONG_LAST_AXES = ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "FULLY_CONNECTED")
_NORMS = ("LayerNormalization", "RMSNormalization")
_PRODUCTS = ("MatMul", "BATCH_MATMUL")
_LOWERINGS: dict[Operation | str, Lowering] = {
    Operation.RESHAPE: moving.reshape,
    Operation.TRANSPOSE: moving.transpose,
    Operation.SLICE: moving.slice_,
    Operation.BROADCAST: moving.broadcast,
    Operation.GATHER: indexing.gather,
    "REVERSE_V2": moving.reverse,
    "ScatterND": indexing.scatter_nd,
    **dict.fromkeys((Operation.SPLIT, "SPLIT_V", "UNPACK"), moving.split),
    **dict.fromkeys((Operation.CONCAT, "CONCATENATION", "PACK"), moving.concat),
    **dict.fromkeys(("Tile", "TILE"), moving.tile),
    **dict.fromkeys(("Pad", "PAD", "PADV2", "MIRROR_PAD"), moving.pad),
    **dict.fromkeys(("GatherElements", "ScatterElements"), indexing.by_elements),
    **dict.fromkeys(UNARY, computing.unary),
    **dict.fromkeys((*BROADCASTING, "ADD_N", "SELECT"), computing.elementwise),
    **dict.fromkeys((*REDUCING, "ReduceLogSum", "ReduceLogSumExp"), computing.reduce),
    **dict.fromkeys((*_ALONG_AXIS, *_FINDING), computing.along_axis),
    **dict.fromkeys((*_ALONG_LAST_AXES, *_NORMS), computing.along_last_axes),
    **dict.fromkeys(_PRODUCTS, computing.matmul),
}
_SUMMING = (computing.reduce, computing.along_axis, computing.along_last_axes, computing.matmul)
_PICKING = (*_FINDING, "Hardmax", "ReduceMax", "ReduceMin", "REDUCE_MAX", "REDUCE_MIN")
_ROUNDING = (Operation.QUANTIZE, Operation.DEQUANTIZE)


def _example(text: str) -> Example:
    return Example(text, formats=ONNX_AND_TFLITE)


@rule(
    "lower-rank",
    "Computes a run of nodes at the target's rank limit, or at 4. A sum among them may be taken in another order.",
    on=_LOWERINGS,
    formats=("onnx", "tflite", "graph-json"),
    examples=[
        "reshape(reshape(x[2, 12], [2, 1, 2, 2, 3]) * reshape(y[6], [1, 1, 1, 2, 3]), [4, 6])",
        "reshape(transpose(reshape(x[4, 6], [2, 2, 1, 2, 3]), [3, 1, 2, 0, 4]), [24])",
        _example("t = reshape(x[6, 8], [2, 3, 2, 2, 2]); reshape(gather(t, [2, 0], 1) * cut(t, 1, 1, 2), [32])"),
        _example("reshape(reshape(x[8], [2, 1, 2, 1, 2]) + reshape(y[9], [1, 3, 1, 3, 1]), [72])"),
        _example("reshape(broadcast(reshape(x[1, 2, 3, 4], [1, 2, 1, 3, 4]), [1, 2, 2, 3, 4]), [1, 4, 3, 4])"),
    ],
)
def lower_rank(node: Node, ctx: Context) -> Replace | None:
    region = _Region(ctx)
    if not _lowering_of(node, ctx) or not any(map(region.is_high, (*node.operands, *node.outputs))):
        return None
    if reason := region.why_not_lowered(node):
        raise Declined(reason)
    left = None
    for end in region.ends_after(node):
        try:
            if proposal := _lower(region.run_behind(end), region, ctx):
                return proposal if end is node else replace(proposal, at=end)
        except Declined as declined:
            left = left or declined
    if left:
        raise left
    return None


def _lowering_of(node: Node, ctx: Context) -> Lowering | None:
    if node.is_sink or (node.domain and ctx.ops.operation(node) is None):
        return None
    return _LOWERINGS.get(ctx.ops.operation(node) or node.op)


class _Region:
    """Finds the connected nodes that can be lowered together."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.is_high = ctx.preferences.is_too_high
        self._reasons: dict[Node, str | None] = {}

    def why_not_lowered(self, node: Node) -> str | None:
        if node not in self._reasons:
            try:
                self._rehearse(node)
                self._reasons[node] = None
            except Declined as declined:
                self._reasons[node] = str(declined)
        return self._reasons[node]

    def _rehearse(self, node: Node) -> None:
        ops, lowering = self._ctx.ops, _lowering_of(node, self._ctx)
        if lowering is None or ops.has_side_effects(node):
            raise Declined("it has no form of lower rank")
        if not all(is_static(value.shape) and 0 not in value.shape for value in (*node.operands, *node.outputs)):
            raise Declined("its shapes are not all static; pin them with `input_shapes`")
        if fault := ops.why_malformed(node):
            raise Declined(f"it {fault}")
        if len(node.outputs) > 1 and lowering is not moving.split:
            raise Declined("it has several results")
        if (rounded := self._rounded_by(node)) and self.why_not_lowered(rounded):
            raise Declined(f"it is part of the quantized {rounded.op} {rounded.name!r}, which keeps its rank")
        Views(self._ctx).lower(node, lowering)

    def _rounded_by(self, node: Node) -> Node | None:
        """The quantized op that this node ends, in a format where rounding takes nodes of its own."""
        ops, operation = self._ctx.ops, self._ctx.ops.operation(node)
        raw = node.operands[0] if operation is Operation.QUANTIZE else ops.before_rounding(node.output)
        if operation not in _ROUNDING or raw is node.output or ops.is_quantized(raw) or raw.producer is None:
            return None
        return raw.producer if ops.result_quantization(raw.producer) else None

    def _joins(self, node: Node, other: Node) -> bool:
        return other.graph is node.graph and not self.why_not_lowered(other)

    def ends_after(self, start: Node) -> Iterator[Node]:
        """The nodes at which the run ends: their result has a low rank, or is needed at its high rank."""
        seen, pending = {start}, [start]
        while pending:
            node = pending.pop()
            readers = [reader for value in node.outputs if self.is_high(value) for reader in value.readers]
            joining = [reader for reader in readers if self._joins(node, reader)]
            if not readers or len(joining) < len(readers):
                yield node
            pending += [reader for reader in dict.fromkeys(reversed(joining)) if reader not in seen]
            seen.update(joining)

    def run_behind(self, end: Node) -> list[Node]:
        """The nodes that hand tensors of too high a rank on to `end`, in running order."""
        run: dict[Node, None] = {}
        pending = [end]
        while pending:
            producers = (value.producer for value in pending[-1].operands if self.is_high(value))
            if waiting := [p for p in producers if p and p not in run and self._joins(end, p)]:
                pending += waiting
            else:
                run[pending.pop()] = None
        return list(run)


def _lower(run: list[Node], region: _Region, ctx: Context) -> Replace | None:
    end, work = run[-1], [ctx.ops.operation(node) for node in run if ctx.ops.operation(node) not in _ROUNDING]
    if len(run) == 1 and work == [Operation.RESHAPE]:
        return None
    views, sums = Views(ctx), False
    for node in run:
        lowering = _lowering_of(node, ctx)
        assert lowering is not None
        views.lower(node, lowering)
        sums |= lowering in _SUMMING and node.op not in _PICKING and not ctx.ops.is_quantized(node.output)
    views.name = end.name
    results = [_restored(value, views) for value in end.outputs]
    is_idle = work in ([], [Operation.RESHAPE]) and region.is_high(end.output)
    if (
        is_idle
        and results[0].producer
        and ctx.ops.quantization(results[0])
        and ctx.ops.dequantizes(results[0].producer)
    ):
        raise Declined("its reader needs it dequantized at this rank")
    description = f"Computed {len(run)} node{'s' * (len(run) > 1)} at rank {views.limit} or less"
    proposal = Replace(results, description, bound=REGROUPED if sums else EXACT)
    for new in footprint(end, proposal).new:
        new.shared_as = new.shared_as or ctx.ops.signature(new)
    return proposal


def _restored(value: Value, views: Views) -> Value:
    result = views.seen_as(value, dims_of(value))
    return result if can_stand_for(result, value) else views.build.reshape_node(result, dims_of(value), views.name)

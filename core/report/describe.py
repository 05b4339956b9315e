"""Looks a model over without changing it."""

from core.graph.graph import Graph, Value
from core.graph.model import Model
from core.graph.operands import operand_shapes
from core.graph.proposals import Declined
from core.graph.shapes import BroadcastRule, public_dims, same_shape
from core.report.description import Broadcasts, Description, TensorInfo
from core.report.summary import ModelSize
from core.report.workload import multiply_accumulates, quantization_of


def describe(model: Model, size: ModelSize) -> Description:
    entries, work, quantization = model.entries(), multiply_accumulates(model), quantization_of(model)
    return Description(
        format=model.format,
        bytes=size.bytes,
        inputs=[_info(value, graph) for graph in entries for value in graph.inputs],
        outputs=[_info(value, graph) for graph in entries for value in graph.outputs],
        nodes=size.ops.total(),
        ops=dict(size.ops.most_common()),
        broadcasts=_count_broadcasts(model),
        opset=model.dialect.opset,
        producer=model.producer(),
        parameters=sum(quantization.weights.values()),
        multiply_accumulates=sum(filter(None, work)),
        uncounted_nodes=work.count(None),
        quantization=quantization,
        warnings=model.warnings,
    )


def _info(value: Value, graph: Graph) -> TensorInfo:
    dtype = None if value.dtype is None else "str" if value.dtype.kind == "O" else value.dtype.name
    shape = None if value.shape is None else public_dims(value.shape)
    return TensorInfo(name=value.name, graph=graph.name, dtype=dtype, shape=shape)


def _count_broadcasts(model: Model) -> Broadcasts:
    counts = Broadcasts(elementwise=0, implicit=0, rank_mismatches=0, undecided=0)
    for node in model.nodes():
        elementwise = model.dialect.elementwise(node)
        if elementwise is None or len(node.inputs) < 2:
            continue
        counts.elementwise += 1
        if elementwise.broadcast.rule is BroadcastRule.NONE:
            continue
        try:
            first, *others = operand_shapes(node, model.dialect)
        except Declined:
            counts.undecided += 1
            continue
        counts.implicit += not all(same_shape(first, other) for other in others)
        counts.rank_mismatches += any(len(other) != len(first) for other in others)
    return counts

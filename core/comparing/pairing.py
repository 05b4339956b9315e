"""Finds the signatures, inputs, outputs and inner tensors that mean the same in two models."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.comparing.readings import Reading
from core.graph.graph import Graph, Node, Value
from core.graph.model import Model
from core.graph.operations import Operation

_QOPERATOR_SUFFIX = "_quantized"
"""What onnxruntime's quantizer appends to a tensor's name when it replaces the tensor by integers."""


@dataclass(frozen=True)
class Side:
    """One signature of one of the two models."""

    model: Model
    entry: Graph

    def computed(self) -> list[Value]:
        nodes = filter(self.model.dialect.op_name, self.entry.ordered())
        return [value for node in nodes for value in node.outputs if value.name]

    def reading(self, value: Value) -> Reading:
        return Reading.of(value, self.model.dialect)

    def after_rounding(self, value: Value) -> Reading:
        return self.reading(value) if value.is_output else Reading.after_rounding(value, self.model.dialect)

    def is_activation(self, node: Node) -> bool:
        return self.model.dialect.operation(node) is Operation.CLIP


def paired_signatures(first: Model, second: Model) -> dict[Graph, Graph]:
    ours, theirs = first.entries(), second.entries()
    if len(ours) == len(theirs) == 1:
        return {ours[0]: theirs[0]}
    by_name = {second.signature_name(entry): entry for entry in theirs}
    return {entry: by_name[name] for entry in ours if (name := first.signature_name(entry)) in by_name}


def paired_ends(first: Model, ours: Sequence[Value], second: Model, theirs: Sequence[Value]) -> dict[Value, Value]:
    """Inputs or outputs, by any of their names. If as many are then left on both sides, those go by their order."""
    by_name = {name: value for value in theirs for name in (*second.aliases(value), value.name)}
    found = {v: by_name[name] for v in ours for name in (v.name, *first.aliases(v)) if name in by_name}
    left = [v for v in ours if v not in found], [v for v in theirs if v not in found.values()]
    return found | (dict(zip(*left, strict=True)) if len(left[0]) == len(left[1]) else {})


def paired_inner_tensors(first: Side, second: Side, outputs: dict[Value, Value]) -> dict[Value, Value]:
    """By name. Either model may be the one that was quantized."""
    by_name = {value.name: value for value in second.computed()}
    pairs = {value: by_name[value.name] for value in first.computed() if value.name in by_name}
    pairs = _inverted(
        _with_quantized_partners(second, first, _inverted(_with_quantized_partners(first, second, pairs)))
    )
    pairs |= _found_from_readers(first, second, pairs | outputs)
    return {
        ours: theirs
        for ours, theirs in pairs.items()
        if not ours.is_output and _can_watch(first, ours) and _can_watch(second, theirs)
    }


def _with_quantized_partners(plain: Side, quantized: Side, known: dict[Value, Value]) -> dict[Value, Value]:
    """Adds the tensors that the quantizer has renamed, and allows for the activations that it has absorbed."""
    taken, node_names = set(known.values()), {node.name for node in quantized.entry.nodes}
    free = {value.name: value for value in quantized.computed() if value not in taken}
    floats = [value for value in plain.computed() if not plain.after_rounding(value).grid]
    renamed = {value: free[name] for value in floats if (name := value.name + _QOPERATOR_SUFFIX) in free}
    pairs = {value: partner for value, partner in renamed.items() if quantized.reading(partner).grid} | known
    for value in floats:
        partner, readers = pairs.get(value), value.readers
        if not partner or value.is_output or len(readers) != 1 or not plain.is_activation(readers[0]):
            continue
        # The grid is chosen for the activation's result, and clips what the activation would cut off anyway.
        if quantized.after_rounding(partner).grid:
            del pairs[value]
            if readers[0].name not in node_names:
                pairs.setdefault(readers[0].output, partner)
    return pairs


def _found_from_readers(first: Side, second: Side, known: dict[Value, Value]) -> dict[Value, Value]:
    """TFLite's converter renames many tensors when it quantizes, but keeps the ops that write and read them."""
    pairs, taken = dict(known), set(known.values())
    for value in reversed(first.computed()):
        if value not in pairs or not _have_the_same_op(value, pairs[value]):
            continue
        ours, theirs = _only_operand(value), _only_operand(pairs[value])
        if ours is None or theirs is None or ours in pairs or theirs in taken or not _have_the_same_op(ours, theirs):
            continue
        if bool(first.reading(ours).grid) != bool(second.reading(theirs).grid):
            pairs[ours] = theirs
            taken.add(theirs)
    return pairs


def _have_the_same_op(a: Value, b: Value) -> bool:
    return a.producer is not None and b.producer is not None and a.producer.op == b.producer.op


def _only_operand(value: Value) -> Value | None:
    computed = [operand for operand in value.producer.operands if not operand.constant] if value.producer else []
    return computed[0] if len(computed) == 1 else None


def _inverted(pairs: dict[Value, Value]) -> dict[Value, Value]:
    return {theirs: ours for ours, theirs in pairs.items()}


def _can_watch(side: Side, value: Value) -> bool:
    """Inference does not know the types of onnxruntime's own quantized ops, but their grids tell."""
    reading = side.after_rounding(value)
    return side.model.can_watch(reading.value) or (reading.value.dtype is None and reading.limits is not None)

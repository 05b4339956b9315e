"""Which layer a tensor's error belongs to, and at which layers the error jumps."""

import math
from collections.abc import Container, Mapping

from core.comparing.pairing import Side
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.report.comparison import Jump, TensorPair

_MOST_JUMPS = 3
_ROUNDING = (Operation.QUANTIZE, Operation.DEQUANTIZE)


def layer_of(value: Value, side: Side, paired: Container[Value]) -> Node | None:
    """The node that computes it. An unpaired activation or quantize node counts as part of the node before it."""
    node = value.producer
    while node and (side.is_activation(node) or side.model.dialect.operation(node) in _ROUNDING):
        source = node.operands[0]
        if source in paired or source.producer is None:
            break
        node = source.producer
    return node


def largest_jumps(side: Side, measured: Mapping[Value, TensorPair]) -> list[Jump]:
    """In running order."""
    errors = {value: pair.rms_error for value, pair in measured.items() if pair.rms_error is not None}
    incoming, lasting = _incoming(side, errors), _errors_reaching_outputs(side, errors)
    added = {
        value: lasting[value] - incoming[value]
        for value in incoming
        if value in errors and not measured[value].agrees and lasting.get(value, 0) >= 2 * incoming[value]
    }
    largest = sorted(added, key=added.__getitem__, reverse=True)[:_MOST_JUMPS]
    pairs = {value: measured[value] for value in added if value in largest and added[value] > added[largest[0]] / 4}
    return [
        Jump(tensor=pair.name, layer=pair.layer or "", op=pair.layer_op or "", before=incoming[v], after=errors[v])
        for v, pair in pairs.items()
    ]


def _incoming(side: Side, errors: Mapping[Value, float]) -> dict[Value, float]:
    """The largest error among the inputs of each tensor's node. A tensor without a figure passes on what it got."""
    incoming: dict[Value, float] = {}
    for node in side.entry.ordered():
        largest = max((errors.get(value, incoming.get(value, 0.0)) for value in node.reads()), default=0.0)
        incoming |= dict.fromkeys(node.outputs, largest)
    return incoming


def _errors_reaching_outputs(side: Side, errors: Mapping[Value, float]) -> dict[Value, float]:
    """The error that each tensor keeps all the way to an output.

    A tensor that is nearly zero, such as the mean of centred values, may be far off and yet harm nothing after it.
    """
    lasting = dict.fromkeys(side.entry.outputs, math.inf)
    for node in reversed(side.entry.ordered()):
        for value in filter(lasting.__contains__, node.outputs):
            lasting[value] = min(lasting[value], errors.get(value, math.inf))
            lasting |= {read: max(lasting.get(read, 0.0), lasting[value]) for read in node.reads()}
    return lasting

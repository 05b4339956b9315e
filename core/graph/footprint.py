"""What a proposal would do to a graph, worked out before it is carried out."""

from dataclasses import dataclass, replace

from core.graph.graph import Node, Value
from core.graph.proposals import Proposal, Rewire


@dataclass(frozen=True)
class Footprint:
    new: list[Node]
    """For a `Rewire`, these include a stand-in for the node as it would be."""
    gone: list[Node]
    rewired: list[Node]


def footprint(node: Node, proposal: Proposal) -> Footprint:
    new: dict[Node, None] = {}
    rewired: list[Node] = []
    if isinstance(proposal, Rewire):
        proposed = [proposal.inputs.get(port, value) for port, value in enumerate(node.inputs)]
        outputs = [Value(value.name, value.dtype, value.shape, source=value.source) for value in node.outputs]
        marks = node.new_shapes if proposal.new_shapes is None else proposal.new_shapes
        new[replace(node, inputs=list(proposed), outputs=outputs, new_shapes=marks)] = None
    else:
        proposed = list(proposal.values)
        for old, value in zip(node.outputs, proposed, strict=True):
            if value is not None and value.graph is not None:
                rewired += [value.producer, *value.readers] if old.is_output and value.producer else old.readers
    still_read: set[Value] = set()
    while proposed:
        if (value := proposed.pop()) is not None and value not in still_read:
            still_read.add(value)
            if value.graph is None and value.producer:
                new[value.producer] = None
                proposed += value.producer.reads()
    gone, pending = {node: None}, node.reads()
    while pending:
        producer = pending.pop().producer
        if producer is None or producer in gone:
            continue
        if all(out not in still_read and all(reader in gone for reader, _ in out.uses) for out in producer.outputs):
            gone[producer] = None
            pending += producer.reads()
    if not isinstance(proposal, Rewire):
        gone |= {inner: None for body in node.subgraphs for graph in body.with_bodies() for inner in graph.nodes}
    return Footprint(list(new), list(gone), [other for other in rewired if not other.is_sink])

"""What the profile expects of a compiler that cannot be asked."""

from collections.abc import Collection

from core.checks.assessment import Assessment
from core.graph.graph import Graph, Node
from core.graph.model import Model
from core.report.model import DeviceState, DeviceStatus
from core.targets.checker import file_violations, node_violations, offenders
from core.targets.profile import Target


def forecast(model: Model, target: Target) -> Assessment:
    unreadable, refused = file_violations(model, target), offenders(model, target)
    violations = unreadable + node_violations(model, target, refused)
    partitions = 0 if unreadable else sum(_partitions(graph, refused) for graph in model.entries())
    status: DeviceStatus = "whole" if not violations else "split" if partitions else "refused"
    return Assessment(DeviceState(status=status, partitions=partitions, refused_nodes=len(refused)), violations)


def _partitions(graph: Graph, refused: Collection[Node]) -> int:
    """The fewest pieces for the device: one more for each time that a path comes back to it from the CPU."""
    visits: dict[Node | None, int] = {}
    for node in graph.ordered():
        sources = [value.producer for value in node.reads() if value.producer in visits]
        if node in refused:
            visits[node] = max((visits[source] for source in sources), default=0)
        elif sources or not all(value.constant for value in node.operands):
            visits[node] = max((visits[source] + (source in refused) for source in sources), default=1)
    return max(visits.values(), default=0)

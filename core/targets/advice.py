"""What the user can do about a model's violations."""

from collections.abc import Collection, Sequence

from core.graph.graph import Graph, Node
from core.graph.shapes import is_static
from core.report.model import Change, Violation
from core.targets.profile import Target, Test

_LIGHT_SHARE = 0.1


def name_the_cures(before: Sequence[Violation], after: Sequence[Violation], changes: Sequence[Change]) -> None:
    """A violation that the passes removed gets those passes as its remedy: they are known to work."""
    left = {(violation.graph, violation.node, violation.constraint) for violation in after}
    passes: dict[tuple[str | None, str | None], dict[str, None]] = {}
    for change in changes:
        for name in (*change.removed, *change.modified):
            passes.setdefault((change.graph, name), {})[change.pass_name] = None
    for violation in before:
        cured_by = passes.get((violation.graph, violation.node))
        if cured_by and (violation.graph, violation.node, violation.constraint) not in left:
            violation.cured_by = list(cured_by)
            violation.remedy = (
                violation.remedy or f"`optimize` with this `target` cures it, by {' and '.join(cured_by)}."
            )


def needs_pinning(graph: Graph, target: Target, violations: Sequence[Violation]) -> bool:
    """Until the inputs are pinned, nearly every node is refused, which says nothing of where to cut."""
    static = {constraint.name for constraint in target.constraints if constraint.test is Test.STATIC_SHAPES}
    is_refused = any(violation.constraint in static for violation in violations)
    return is_refused and not all(is_static(value.shape) for value in graph.inputs)


def suggest_cut(graph: Graph, violations: Sequence[Violation], known: Collection[str]) -> list[str]:
    """The tensors at which to cut off post-processing: refused nodes behind which few of the weights lie."""
    refused = {violation.node for violation in violations if violation.graph == graph.name}
    nodes = graph.ordered()
    weight = {node: sum(value.constant.nbytes for value in node.operands if value.constant) for node in nodes}
    allowance = _LIGHT_SHARE * sum(weight.values())
    tail: set[Node] = set()
    for node in reversed(nodes):
        if node.name in refused and node not in tail:
            more = _descendants(node, tail)
            if (added := sum(weight[other] for other in more)) > allowance or 2 * (len(tail) + len(more)) > len(
                nodes
            ) + 1:
                break
            tail |= more
            allowance -= added
    read = [value for node in nodes if node in tail for value in node.reads()] + graph.outputs
    names: dict[str, None] = {}
    while tail and read:
        value = read.pop(0)
        if value.producer and value.producer not in tail:
            # `cut_at` is given for the original, which lacks the values that the passes added.
            names |= {value.name: None} if value.name in known else {}
            read += [] if value.name in known else value.producer.operands
    return list(names)


def _descendants(start: Node, known: set[Node]) -> set[Node]:
    found, pending = {start}, [start]
    while pending:
        for reader in (reader for value in pending.pop().outputs for reader in value.readers):
            while reader.graph is not None and reader.graph is not start.graph and reader.graph.parent:
                reader = reader.graph.parent
            if not reader.is_sink and reader not in found and reader not in known:
                found.add(reader)
                pending.append(reader)
    return found

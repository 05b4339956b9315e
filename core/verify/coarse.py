"""The tensors in which a last-bit difference can grow into whole steps of a quantization grid."""

from collections.abc import Sequence

from core.graph.graph import Value
from core.graph.model import Model
from core.passes.driver import Step


def coarse_tensors(original: Model, steps: Sequence[Step]) -> set[str]:
    """Those at and after a quantizing node that reads, however indirectly, a result that is now rounded differently."""
    changed = {name for step in steps if not step.exact for name in step.visible}
    inexact: set[Value] = set()
    coarse: set[Value] = set()
    for node in (node for entry in original.entries() for node in entry.ordered()) if changed else ():
        read = node.reads()
        if not inexact.isdisjoint(read) or any(value.name in changed for value in node.outputs):
            inexact.update(node.outputs)
            if original.dialect.quantizes(node) or not coarse.isdisjoint(read):
                coarse.update(node.outputs)
    return {value.name for value in coarse}

"""Tells a fault from a last-bit difference that the model itself makes large."""

from collections.abc import Sequence

import numpy as np

from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.model import Model
from core.graph.proposals import Rewire
from core.graph.tensor import Array
from core.passes.driver import Step
from core.passes.rule import Rule

# Fewer numbers are more often an exponent, a bound or a scale factor than weights.
_FEWEST_WEIGHTS = 16


def rounded_differently(original: Model, steps: Sequence[Step]) -> tuple[set[str], set[str]]:
    """The tensors that depend on an inexact change, and those of them at or after a quantizing node."""
    changed = {name for step in steps if not step.exact for name in step.visible}
    inexact: set[Value] = set()
    coarse: set[Value] = set()
    for node in (node for entry in original.entries() for node in entry.ordered()) if changed else ():
        read = node.reads()
        if not inexact.isdisjoint(read) or any(value.name in changed for value in node.outputs):
            inexact.update(node.outputs)
            if original.dialect.quantizes(node) or not coarse.isdisjoint(read):
                coarse.update(node.outputs)
    return {value.name for value in inexact}, {value.name for value in coarse}


def jitter_rule() -> Rule:
    """Moves each weight to a neighbouring float, which is what another processor's rounding amounts to."""
    done: set[Node] = set()

    def propose(node: Node, ops: Dialect) -> Rewire | None:
        if node in done:
            return None
        done.add(node)
        inputs = {
            port: ops.derive_constant(value, tensor.mapped(_jittered), "jittered")
            for port, value in enumerate(node.inputs)
            if value and (tensor := value.constant) and tensor.dtype.kind == "f" and tensor.size >= _FEWEST_WEIGHTS
        }
        return Rewire("Jittered", inputs) if inputs else None

    return Rule("jitter", "", propose)


def _jittered(weights: Array) -> Array:
    bits = weights.view(f"u{weights.dtype.itemsize}")
    is_ordinary = np.isfinite(weights) & (weights != np.round(weights))  # A mask or a count keeps its meaning.
    return np.asarray(bits ^ is_ordinary).view(weights.dtype)

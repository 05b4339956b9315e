"""Tells a fault from a rounding difference that the model itself amplifies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from core.engine.context import Context
from core.engine.rule import Rule
from core.engine.steps import Step
from core.graph.graph import Node, Value
from core.graph.model import Model
from core.graph.proposals import Rewire
from core.graph.tensor import Array

# Fewer numbers are more often an exponent, a bound or a scale factor than weights.
_FEWEST_WEIGHTS = 16


@dataclass(frozen=True)
class Reach:
    inexact: set[str]
    """The tensors that depend on a change that may round in another way."""
    coarse: set[str]
    """Those of them at or after a quantizing node."""
    after_float16: set[str] = field(default_factory=set)
    """Those of them at or after a tensor of float16, whose rounding a cast to a wider type does not undo."""

    @classmethod
    def of(cls, steps: Sequence[Step], *models: Model) -> "Reach":
        """Both models are followed, since a change may be to a value that only one of them has."""
        changed = {name for step in steps for name in step.visible}
        found = [cls._from(model, lambda value: value.name in changed) for model in models if changed]
        return cls(
            set().union(*(one.inexact for one in found)),
            set().union(*(one.coarse for one in found)),
            set().union(*(one.after_float16 for one in found)),
        )

    @classmethod
    def everywhere(cls, model: Model) -> "Reach":
        return cls._from(model, lambda value: True)

    @classmethod
    def _from(cls, model: Model, is_changed: Callable[[Value], bool]) -> "Reach":
        inexact: set[Value] = set()
        coarse: set[Value] = set()
        after_float16: set[Value] = set()
        for node in (node for entry in model.entries() for node in entry.ordered()):
            read = node.reads()
            if not inexact.isdisjoint(read) or any(map(is_changed, node.outputs)):
                inexact.update(node.outputs)
                if model.dialect.quantizes(node) or not coarse.isdisjoint(read):
                    coarse.update(node.outputs)
                if any(value.dtype == "float16" for value in node.outputs) or not after_float16.isdisjoint(read):
                    after_float16.update(node.outputs)
        return cls(*({value.name for value in values} for values in (inexact, coarse, after_float16)))


def jitter_rule(move: Callable[[Array], Array]) -> Rule:
    """Moves each weight a little, to imitate the rounding of another processor."""
    done: set[Node] = set()

    def propose(node: Node, ctx: Context) -> Rewire | None:
        if node in done:
            return None
        done.add(node)
        inputs = {
            port: ctx.build.derive_constant(value, tensor.mapped(move), "jittered")
            for port, value in enumerate(node.inputs)
            if value and (tensor := value.constant) and tensor.dtype.kind == "f" and tensor.size >= _FEWEST_WEIGHTS
        }
        return Rewire("Jittered", inputs) if inputs else None

    return Rule("jitter", "", propose)


def jittered(weights: Array) -> Array:
    """Each as a neighbouring float."""
    bits = weights.view(f"u{weights.dtype.itemsize}")
    is_ordinary = np.isfinite(weights) & (weights != np.round(weights))  # A mask or a count keeps its meaning.
    return np.asarray(bits ^ is_ordinary).view(weights.dtype)

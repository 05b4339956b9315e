"""What `model.reshape()` can change. It gives even a static model other input sizes, and infers all shapes anew."""

from collections.abc import Sequence
from enum import IntEnum

from core.graph.contents import ints_in
from core.graph.graph import Node, Value, is_op


class Dependence(IntEnum):
    """What of the model's inputs a value is computed from."""

    NOTHING = 0
    SIZES = 1
    DATA = 2


class Dependences:
    def __init__(self) -> None:
        self._known: dict[Value, Dependence] = {}

    def of(self, value: Value) -> Dependence:
        known, pending = self._known, [value]
        while pending:
            current = pending[-1]
            node = current.producer
            if current in known:
                pending.pop()
            elif node is None:
                known[current] = Dependence.NOTHING if current.constant else Dependence.DATA
            elif waiting := [operand for operand in node.operands if operand not in known]:
                pending += waiting
            else:
                most = max((known[operand] for operand in node.operands), default=Dependence.DATA)
                known[current] = min(most, Dependence.SIZES) if is_op(node, "ShapeOf") else most
        return known[value]

    def with_ones_that_stay(self, operands: Sequence[Value]) -> list[int]:
        """The operands that keep a size of 1 where another's may grow, as a bias does beside a batch of one."""
        growing = [self._ones_that_may_grow(value) for value in operands]
        return [
            port
            for port, value in enumerate(operands)
            if any(axis not in growing[port] and _size(value, axis) == 1 for axes in growing for axis in axes)
        ]

    def _ones_that_may_grow(self, value: Value) -> set[int]:
        """Axes, counted from the end."""
        if self.of(value) is not Dependence.DATA or not (rank := value.rank):
            return set()
        node, made = value.producer, []
        if node and (is_op(node, "Unsqueeze") or node.attrs.get("keep_dims") == "true"):
            made = [axis % rank - rank for axis in ints_in(node.input(1)) or []]
        return {axis for axis in range(-rank, 0) if _size(value, axis) == 1 and axis not in made}


def _size(value: Value, axis: int) -> object:
    shape = value.shape or ()
    return shape[axis] if -axis <= len(shape) else 1


def has_fixed_target(node: Node) -> bool:
    """Whether it is a Reshape whose result has the same shape whatever its operand's is."""
    target = ints_in(node.input(1)) if is_op(node, "Reshape") else None
    return target is not None and all(size > 0 for size in target)

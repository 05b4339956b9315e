"""The ways to mend a node that has the batch baked in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.graph.builder import Builder
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Declined, Proposal, Replace, Rewire
from core.graph.shapes import Dim, Shape, show


@dataclass(frozen=True)
class Scale:
    """One entry of a list of sizes, such as a Reshape's target or a Slice's ends, grows with the batch."""

    port: int
    entry: int
    length: int


@dataclass(frozen=True)
class Repeat:
    """An operand that is the same for each row, such as a class token or a first state, is tiled."""

    port: int
    axis: int


Mend = Sequence[Scale | Repeat]


@dataclass(frozen=True)
class NewBatch:
    old: int
    new: int | str
    leader: Value
    """An input whose first size is the batch."""
    build: Builder

    def grown(self, shape: Shape, axes: Sequence[int]) -> Shape:
        return tuple(self._grown(dim) if axis in axes else dim for axis, dim in enumerate(shape))

    def _grown(self, dim: Dim) -> Dim:
        if not isinstance(dim, int):
            return None
        return dim // self.old * self.new if isinstance(self.new, int) else self.new if dim == self.old else None

    def mended(
        self,
        node: Node,
        mend: Mend,
    ) -> Proposal:
        inputs: dict[int, Value | None] = {}
        for part in mend:
            operand, name = node.inputs[part.port], f"{node.name}/batch"
            assert operand is not None
            if isinstance(part, Scale):
                inputs[part.port] = self._scaled(operand, part.entry, part.length, name)
            else:
                inputs[part.port] = self._repeated(operand, part.axis, name)
        return Rewire(f"Made {'its sizes' if isinstance(mend[0], Scale) else 'an operand'} follow the batch", inputs)

    def reshaped(self, node: Node, axis: int, target: np.ndarray | None) -> Proposal:
        """A Reshape whose result has the batch in this axis."""
        if node.output.shape is None:
            raise Declined("the shape of its result is not known")
        shape, operand = self.grown(node.output.shape, [axis]), node.input(1)
        description = f"Made its target {show(shape)}"
        sizes = [dim if isinstance(dim, int) else -1 for dim in shape]
        if sizes.count(-1) > 1 and operand and target is not None and target[axis] > 0:
            return Rewire(description, {1: self._scaled(operand, axis, len(target), f"{node.name}/batch")})
        if sizes.count(-1) > 1:
            raise Declined("its other sizes are dynamic too")
        return Replace([self.build.reshape_to(node, sizes, shape)], description)

    def _scaled(self, sizes: Value, entry: int, length: int, name: str) -> Value:
        dtype = self.build.size_type if sizes.dtype is None else sizes.dtype
        build, at = self.build, np.arange(length) == entry

        def constant(numbers: np.ndarray, suffix: str) -> Value:
            return build.constant(numbers, dtype, f"{name}/{suffix}")

        if sizes.constant:
            per_row = sizes.constant.array() // np.where(at, self.old, 1)
            if isinstance(self.new, int):
                return constant(per_row * np.where(at, self.new, 1), "sizes")
            return self._plus_batch(constant(per_row * ~at, "others"), constant(per_row * at, "per_row"), name)
        if self.old > 1:
            sizes = build.on_sizes(Operation.DIV, sizes, constant(np.where(at, self.old, 1), "old"), f"{name}/Div")
        factors = self._scaled(constant(np.where(at, self.old, 1), "ones"), entry, length, f"{name}/factors")
        return build.on_sizes(Operation.MUL, sizes, factors, f"{name}/Mul")

    def _plus_batch(self, others: Value, per_row: Value, name: str) -> Value:
        assert others.dtype is not None
        batch = self.build.first_size(self.leader, others.dtype, f"{self.leader.name}/batch")
        grown = self.build.on_sizes(Operation.MUL, batch, per_row, f"{name}/Mul")
        return self.build.on_sizes(Operation.ADD, grown, others, f"{name}/Add")

    def _repeated(self, value: Value, axis: int, name: str) -> Value:
        if value.shape is None or not isinstance(size := value.shape[axis], int):
            raise Declined(f"the shape of {value.name!r} is not known")
        shape, rank = self.grown(value.shape, [axis]), len(value.shape)
        if self.old > 1:
            value = self.build.slice(value, {axis: slice(0, size // self.old)}, f"{name}/row")
        once = self.build.constant(np.where(np.arange(rank) == axis, self.old, 1), self.build.size_type, name)
        return self.build.tile_by(value, self._scaled(once, axis, rank, f"{name}/times"), shape, f"{name}/Tile")

"""The values of a run that is being lowered, and the moves that any op's lowering may need.

A lowered value has the original's elements in the original's order, in whatever shape came handy.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from core.engine.context import Context
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.rules.helpers.ranks.folding import Dims, Folding, dims_of, fewest_axes, fold


class Views:
    def __init__(self, ctx: Context, name: str = "") -> None:
        self.ops, self.build, self.limit = ctx.ops, ctx.build, ctx.preferences.max_rank
        self._preferred_ops = ctx.preferences.ops
        self._lowered: dict[Value, Value] = {}
        self.name = name
        """For the new nodes."""

    def lower(self, node: Node, lowering: "Lowering") -> None:
        self.name = f"{node.name}/Lowered"
        results = lowering(node, self)
        self._lowered |= zip(node.outputs, results if isinstance(results, list) else [results], strict=True)

    def held(self, value: Value) -> Value:
        """The lowered value, in whatever shape it has now."""
        return self._lowered.get(value, value)

    def seen_as(self, value: Value, shape: Dims) -> Value:
        value = self.held(value)
        return value if value.shape == shape else self.build.reshape(value, shape, f"{self.name}/Reshape")

    def axis_by_axis(
        self, value: Value, shape: Dims, sizes: Mapping[int, int], step: Callable[[Value, Folding, list[int]], Value]
    ) -> Value:
        """For an op that treats each axis by itself, and gives these their `sizes`. A step takes as many as fit."""
        pending = sorted(sizes)
        while pending:
            count = max(
                (n for n in range(len(pending)) if fewest_axes(shape, pending[: n + 1]) <= self.limit), default=0
            )
            axes, pending = pending[: count + 1], pending[count + 1 :]
            folding = fold(shape, self.limit, axes)
            value = step(self.seen_as(value, folding.of(shape)), folding, axes)
            shape = tuple(sizes[axis] if axis in axes else size for axis, size in enumerate(shape))
        return self.held(value)

    def stretched(self, value: Value, shape: Dims, full: Dims) -> Value:
        def step(seen: Value, folding: Folding, axes: list[int]) -> Value:
            grown = {folding.place(axis): full[axis] for axis in axes}
            target = tuple(grown.get(place, size) for place, size in enumerate(dims_of(seen)))
            return self.build.broadcast(seen, target, [], f"{self.name}/Stretch", self._preferred_ops)

        return self.axis_by_axis(value, shape, {a: size for a, size in enumerate(full) if size != shape[a]}, step)

    def transposed(self, value: Value, shape: Dims, permutation: Sequence[int]) -> Value:
        wanted = [axis for axis in permutation if shape[axis] > 1]
        order = sorted(wanted)
        while order != wanted:
            blocks = _blocks(order, wanted)
            if len(blocks) > self.limit:
                blocks = _with_next_block_placed(order, wanted)
            if len(blocks) > self.limit:
                raise Declined(f"the permutation {list(permutation)} needs a rank above {self.limit}")
            before = sorted(blocks, key=lambda block: order.index(block[0]))
            sizes = tuple(math.prod(shape[axis] for axis in block) for block in before)
            sizes = fold(sizes, self.limit, apart=range(len(sizes))).of(sizes)
            ones = len(sizes) - len(blocks)
            moved = [*range(ones), *(ones + before.index(block) for block in blocks)]
            value = self.build.transpose(self.seen_as(value, sizes), moved, self.name)
            order = [axis for block in blocks for axis in block]
        return self.held(value)


Lowering = Callable[[Node, Views], Value | list[Value]]
"""Gives a node's lowered results, or declines."""


def _blocks(order: list[int], wanted: list[int]) -> list[list[int]]:
    """Splits the wanted order of axes into runs that are already adjacent."""
    blocks = [[wanted[0]]]
    for axis in wanted[1:]:
        if order.index(axis) == order.index(blocks[-1][-1]) + 1:
            blocks[-1].append(axis)
        else:
            blocks.append([axis])
    return blocks


def _with_next_block_placed(order: list[int], wanted: list[int]) -> list[list[int]]:
    """A step that four axes allow for any permutation: the first misplaced block moves to its place."""
    place = next(index for index, axis in enumerate(order) if axis != wanted[index])
    block = _blocks(order, wanted[place:])[0]
    found = order.index(block[0])
    return [part for part in (order[:place], block, order[place:found], order[found + len(block) :]) if part]

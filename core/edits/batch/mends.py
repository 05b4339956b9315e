"""The ways to mend a node that has the batch baked in."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from core.edits.batch.layout import Layout
from core.graph.graph import Node, Value
from core.graph.model import Model
from core.graph.operations import UNARY, Operation
from core.graph.parallel_axes import entries_of, result_shape, shape_at
from core.graph.proposals import Declined, Proposal, Replace, Rewire
from core.graph.roles import Role
from core.graph.shapes import Dim, Shape, is_static, pad_left, show


@dataclass(frozen=True)
class Scale:
    """One entry of a list of sizes, such as an Expand's target or a Slice's ends, grows with the batch."""

    port: int
    entry: int


@dataclass(frozen=True)
class Unscale:
    """The operand is a tensor's shape, and this entry goes back to the size that it had in the original."""

    port: int
    entry: int
    size: Dim


@dataclass(frozen=True)
class Repeat:
    """An operand that is the same for each row, such as a class token or a first state, is tiled."""

    port: int
    layout: Layout


@dataclass(frozen=True)
class Reshape:
    """The batch goes from this axis of the operand to that of the result."""

    operand_axis: int
    result_axis: int


Mend = Scale | Unscale | Repeat | Reshape


class NewBatch:
    def __init__(self, model: Model, old: int, new: int | str, leader: Value) -> None:
        """`leader` is an input whose first size is the batch."""
        self._old, self._new, self._leader = old, new, leader
        self._build, self._dialect = model.builder, model.dialect

    def grown(self, shape: Shape, axis: int) -> Shape:
        size, old, new = shape[axis], self._old, self._new
        if isinstance(size, int):
            size = size // old * new if isinstance(new, int) else new if size == old else None
        else:
            size = None
        return (*shape[:axis], size, *shape[axis + 1 :])

    def mended(self, node: Node, mend: Mend) -> Proposal | None:
        """None if the node follows the batch as it is."""
        if isinstance(mend, Reshape):
            return self._reshaped(node, mend)
        operand, name = node.inputs[mend.port], f"{node.name}/batch"
        assert operand is not None
        if isinstance(mend, Scale):
            return Rewire("Made its sizes follow the batch", {mend.port: self._scaled(operand, mend.entry, name)})
        if isinstance(mend, Unscale):
            return Rewire("Gave it the sizes of the old batch", {mend.port: self._unscaled(operand, mend, name)})
        shape = shape_at(node, mend.port)
        return Rewire(
            "Made an operand follow the batch", {mend.port: self._repeated(operand, shape, mend.layout, name)}
        )

    def _reshaped(self, node: Node, mend: Reshape) -> Proposal | None:
        has_target = self._dialect.has_role(node, Role.RESHAPE)
        axis, target = mend.result_axis, node.input(1) if has_target else None
        shape, entries = self.grown(result_shape(node), axis), list[Dim]()
        with suppress(Declined):
            entries = entries_of(target)
        # An entry of 0 copies the operand's size in that axis.
        copies_batch = len(entries) == len(shape) > mend.operand_axis and entries[mend.operand_axis] == 0
        is_usable = len(entries) == len(shape) and (not copies_batch or mend.operand_axis == axis)
        if is_usable and (entries[axis] == -1 or (copies_batch and shape_at(node)[axis] is not None)):
            return None
        description, sizes = f"Made its target {show(shape)}", [dim if isinstance(dim, int) else -1 for dim in shape]
        if not has_target:
            return Replace([self._build.reshape_node(node.operands[0], shape, node.name)], description)
        if sizes.count(-1) <= 1 and 0 not in sizes:
            return Replace([self._build.reshape_to(node, sizes, shape)], description)
        if target is None or not is_usable or entries[axis] == 0:
            raise Declined("its other sizes are dynamic too")
        return Rewire(description, {1: self._scaled(target, axis, f"{node.name}/batch")})

    def _list(self, numbers: ArrayLike, like: Value, name: str) -> Value:
        return self._build.constant(numbers, self._build.size_type if like.dtype is None else like.dtype, name)

    def _old_factors(self, sizes: Value, entry: int, name: str) -> Value:
        """Ones, with the old batch at this entry."""
        return self._list(np.where(_is_entry(sizes, entry), self._old, 1), sizes, f"{name}/old")

    def _scaled(self, sizes: Value, entry: int, name: str) -> Value:
        build, at = self._build, _is_entry(sizes, entry)
        if sizes.constant is None:
            old = self._old_factors(sizes, entry, name)
            per_call = build.on_sizes(Operation.DIV, sizes, old, f"{name}/Div") if self._old > 1 else sizes
            return build.on_sizes(Operation.MUL, per_call, self._scaled(old, entry, f"{name}/factors"), f"{name}/Mul")
        per_row = sizes.constant.array().astype(np.int64) // np.where(at, self._old, 1)
        if isinstance(self._new, int):
            return self._list(per_row * np.where(at, self._new, 1), sizes, f"{name}/sizes")
        batch = build.first_size(self._leader, sizes.constant.dtype, f"{self._leader.name}/batch")
        grown = build.on_sizes(Operation.MUL, batch, self._list(per_row * at, sizes, f"{name}/per_row"), f"{name}/Mul")
        return build.on_sizes(Operation.ADD, grown, self._list(per_row * ~at, sizes, f"{name}/others"), f"{name}/Add")

    def _unscaled(self, sizes: Value, mend: Unscale, name: str) -> Value:
        build, at = self._build, _is_entry(sizes, mend.entry)
        if isinstance(mend.size, int):
            others = build.on_sizes(Operation.MUL, sizes, self._list(~at, sizes, f"{name}/others"), f"{name}/Mul")
            return build.on_sizes(Operation.ADD, others, self._list(at * mend.size, sizes, name), f"{name}/Add")
        old = self._old_factors(sizes, mend.entry, name)
        per_row = build.on_sizes(Operation.DIV, sizes, self._scaled(old, mend.entry, f"{name}/new"), f"{name}/Div")
        return build.on_sizes(Operation.MUL, per_row, old, f"{name}/Mul") if self._old > 1 else per_row

    def _repeated(self, value: Value, shape: Shape, layout: Layout, name: str) -> Value:
        build, axis, size = self._build, layout.axis, shape[layout.axis]
        if (grid := self._dialect.quantization(value)) and grid.axis == axis and self._dialect.is_quantized(value):
            raise Declined(f"{value.name!r} is quantized row by row")
        if self._old > 1 and not self._has_equal_rows(value, layout):
            raise Declined(f"{value.name!r} may differ from one row of the old batch to the next")
        if layout.outer != 1:
            if not is_static(shape) or layout.outer is None:
                raise Declined(f"{value.name!r} would have to be repeated in blocks of a dynamic size")
            apart = (*shape[:axis], layout.outer, shape[axis] // layout.outer, *shape[axis + 1 :])
            blocks = self._tiled(build.reshape(value, apart, f"{name}/blocks"), apart, axis + 1, name)
            return build.reshape_node(blocks, self.grown(shape, axis), f"{name}/merged")
        if self._old > 1 and not isinstance(size, int):
            raise Declined(f"the shape of {value.name!r} is not known")
        return self._tiled(value, shape, axis, name)

    def _tiled(self, value: Value, shape: Shape, axis: int, name: str) -> Value:
        build = self._build
        if self._old > 1 and isinstance(size := shape[axis], int):
            value = build.slice(value, {axis: slice(0, size // self._old)}, f"{name}/row")
        once = build.constant(np.where(np.arange(len(shape)) == axis, self._old, 1), build.size_type, name)
        return build.tile_by(value, self._scaled(once, axis, f"{name}/times"), self.grown(shape, axis), f"{name}/Tile")

    def _has_equal_rows(self, value: Value, layout: Layout) -> bool:
        if value.constant:
            first, *others = layout.rows(value.constant.array(), self._old)
            return all(row.tobytes() == first.tobytes() for row in others)
        if (node := value.producer) is None or value.shape is None:
            return False
        if self._dialect.has_role(node, Role.BROADCAST_TO) and (stretched := node.operands[0].shape) is not None:
            return pad_left(stretched, len(value.shape))[layout.axis] == 1
        if self._dialect.operation(node) in UNARY:
            return self._has_equal_rows(node.operands[0], layout)
        return self._dialect.has_role(node, Role.FILL)


def _is_entry(sizes: Value, entry: int) -> np.ndarray:
    if not is_static(sizes.shape) or len(sizes.shape) != 1:
        raise Declined(f"the length of {sizes.name!r} is known only at run time")
    return np.asarray(np.arange(sizes.shape[0]) == entry)

"""Proves from each op's definition that the rows of a batch stay apart, and plans the mends that this takes.

Every tensor of the new model is shown to be one of two kinds. A *shared* tensor is just what it was in the original,
for every row. Any other has a `Layout`, and is the original's tensor for each row, joined along one axis. Sizes are
shared too: they go on describing the old batch, and are scaled only where an op takes them as the size of its result.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from core.base.errors import InvalidOptionsError
from core.edits.batch.layout import Layout, after_reshape
from core.edits.batch.mends import Mend, Repeat, Reshape, Scale, Unscale
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node, Value
from core.graph.operations import Operation
from core.graph.parallel_axes import BodyPorts, ParallelAxis, result_shape, shape_at
from core.graph.proposals import Declined
from core.graph.roles import Role
from core.graph.shapes import Dim

_MIXES = "its result mixes the rows of a batch, or leaves some out"


@dataclass
class Proof:
    dialect: Dialect
    batch: int
    """The original's."""
    layouts: dict[Value, Layout] = field(default_factory=dict)
    """Of the tensors that are not shared. It starts with the inputs."""
    mends: dict[Node, list[Mend]] = field(default_factory=dict)
    _grown_sizes: dict[Value, tuple[int, Dim]] = field(default_factory=dict)
    """For the result of a Shape: the entry that grows with the batch, and its size in the original."""

    def follow(self, graph: Graph) -> None:
        """Raises an error that names the first node that it cannot prove."""
        for node in graph.ordered():
            self.mends.pop(node, None)  # A loop's body may be followed again.
            try:
                self._restore_sizes(node)
                if node.subgraphs:
                    self._through_bodies(node)
                else:
                    self._through(node)
            except Declined as declined:
                raise cannot_follow(node, str(declined)) from declined
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                # Asked only now, since runtimes take some nodes that break their op's definition.
                if fault := self.dialect.why_malformed(node):
                    raise cannot_follow(node, f"it {fault}") from error
                raise
        for value in graph.outputs:
            if value.producer and value in self._grown_sizes:
                raise cannot_follow(value.producer, "the size of the batch is an output")

    def _through(self, node: Node) -> None:
        has_role = self.dialect.has_role
        operands = node.inputs[: 1 if has_role(node, Role.CAST_LIKE) else None]
        batched = {port: self.layouts[value] for port, value in enumerate(operands) if value in self.layouts}
        if not batched or has_role(node, Role.RANK):
            return
        if has_role(node, Role.SHAPE):
            self._note_shape(node, batched[0])
            return
        parallel = [] if has_role(node, Role.RESHAPE) else self.dialect.parallel_axes(node)
        if parallel is None:
            raise Declined("it is not known to keep the rows of a batch apart")
        for axis in parallel:
            if all(axis.operands.get(port) == layout.axis for port, layout in batched.items()):
                self._along(node, axis, batched)
                return
        if not has_role(node, Role.RESHAPE, Role.SQUEEZE) or list(batched) != [0] or node.new_shapes:
            raise Declined(_MIXES)
        self._through_reshape(node, batched[0])

    def _along(self, node: Node, axis: ParallelAxis, batched: Mapping[int, Layout]) -> None:
        first, layout = next(iter(batched.items()))
        if not all(map(layout.matches, batched.values())):
            raise Declined(_MIXES)
        for port, own_axis in axis.operands.items():
            if port in batched or node.input(port) is None:
                continue
            size, wanted = shape_at(node, port)[own_axis], shape_at(node, first)[layout.axis]
            if size == 1 and port in axis.broadcasting:
                continue
            if size != wanted or size is None:
                if isinstance(size, int) and isinstance(wanted, int):
                    raise Declined(_MIXES)
                if axis.broadcasting:
                    raise Declined(f"whether its operand {port} is broadcast over the batch depends on dynamic sizes")
            self._mend(node, Repeat(port, replace(layout, axis=own_axis)))
        if axis.size_entry:
            self._mend(node, Scale(*axis.size_entry))
        outer, inner = (a * b if a and b else None for a, b in ((axis.outer, layout.outer), (axis.inner, layout.inner)))
        places = axis.result if isinstance(axis.result, tuple) else [axis.result] * len(node.outputs)
        for value, place in zip(node.outputs, places, strict=False):
            if place is not None:
                self._note(value, place, outer, inner)
            elif value.uses:
                raise Declined(_MIXES)

    def _note(self, value: Value, axis: int, outer: Fraction | int | None, inner: Fraction | int | None) -> None:
        if value.shape is not None and axis >= len(value.shape):
            raise Declined(f"the shape of {value.name!r} does not fit its definition")
        size = value.shape[axis] if value.shape else None
        factors = (None if factor is None else Fraction(factor) for factor in (outer, inner))
        grid = self.dialect.quantization(value)
        layout = Layout.within(size, self.batch, axis, *factors)
        if layout is None or (grid and grid.axis == axis and self.dialect.is_quantized(value)):
            raise Declined(_MIXES)
        self.layouts[value] = layout

    def _through_reshape(self, node: Node, layout: Layout) -> None:
        found = after_reshape(layout, shape_at(node), result_shape(node), self.batch)
        if found is None:
            raise Declined("no axis of its result is sure to hold whole rows")
        self._note(node.output, found.axis, found.outer, found.inner)
        self._mend(node, Reshape(layout.axis, found.axis))

    def _note_shape(self, node: Node, layout: Layout) -> None:
        shape = shape_at(node)
        listed = range(len(shape))[node.attrs.get("start") : node.attrs.get("end")]
        if layout.axis in listed:
            self._grown_sizes[node.output] = listed.index(layout.axis), shape[layout.axis]

    def _restore_sizes(self, node: Node) -> None:
        """Gives a reader of a tensor's shape the sizes that it had in the original."""
        for port, value in enumerate(node.inputs):
            if value in self._grown_sizes:
                entry, size = self._grown_sizes[value]
                if port or self._may_read(node, entry):
                    self._mend(node, Unscale(port, entry, size))

    def _may_read(self, node: Node, entry: int) -> bool:
        operation, length = self.dialect.operation(node), shape_at(node)[0]
        if operation is Operation.GATHER and isinstance(length, int) and (picked := self.dialect.gathered(node)):
            return entry in picked.indices % length
        if operation is Operation.SLICE and isinstance(length, int) and (cuts := self.dialect.cuts(node)):
            return cuts[0].step != 1 or entry in range(length)[cuts[0]]
        return True

    def _through_bodies(self, node: Node) -> None:
        if not any(value in self.layouts or value in self._grown_sizes for value in node.reads()):
            return
        found = []
        for body in node.subgraphs:
            if (ports := self.dialect.ports_into(node, body)) is None:
                raise Declined("its body is not known to keep the rows of a batch apart")
            self._through_body(node, body, ports)
            found.append([self._stacked(value, axis) for value, axis in ports.results])
        for value, first, *others in zip(node.outputs, *found, strict=True):
            if not all(_is_same(first, other) for other in others):
                raise Declined(f"its branches do not give {value.name!r} the batch in the same place")
            if first:
                self._note(value, first.axis, first.outer, first.inner)

    def _through_body(self, node: Node, body: Graph, ports: BodyPorts) -> None:
        for value in body.values():  # A loop around this node may have followed it before.
            self.layouts.pop(value, None)
            self._grown_sizes.pop(value, None)
        for value, (port, stepped) in ports.inputs.items():
            if layout := self.layouts.get(node.inputs[port] or value):
                if stepped is not None and (stepped := stepped % len(shape_at(node, port))) == layout.axis:
                    raise Declined(_MIXES)
                self.layouts[value] = replace(
                    layout, axis=layout.axis - (stepped is not None and stepped < layout.axis)
                )
        self.follow(body)
        # A state that starts the same for every row gets a row for each, and the body is followed again.
        while late := [v for v, then in ports.carried.items() if v not in self.layouts and then in self.layouts]:
            for value in late:
                self.layouts[value] = self.layouts[ports.carried[value]]
                self._mend(node, Repeat(ports.inputs[value][0], self.layouts[value]))
            self.follow(body)
        if not self.layouts.keys().isdisjoint(ports.deciding):
            raise Declined("whether its body runs depends on the rows of the batch")
        if not all(_is_same(self.layouts.get(v), self.layouts.get(then)) for v, then in ports.carried.items()):
            raise Declined("the batch moves from one of its steps to the next")

    def _stacked(self, value: Value, new_axis: int | None) -> Layout | None:
        if (layout := self.layouts.get(value)) is None or new_axis is None:
            return layout
        if new_axis < 0 and value.rank is None:
            raise Declined(f"the rank of {value.name!r} is known only at run time")
        place = new_axis + (value.rank or 0) + 1 if new_axis < 0 else new_axis
        return replace(layout, axis=layout.axis + (place <= layout.axis))

    def _mend(self, node: Node, mend: Mend) -> None:
        self.mends.setdefault(node, []).append(mend)


def _is_same(first: Layout | None, second: Layout | None) -> bool:
    return first is second or (first is not None and first == second)


def cannot_follow(node: Node, why: str) -> InvalidOptionsError:
    return InvalidOptionsError(
        f"`batch` cannot be followed through {node.op} {node.name!r}: {why}. Cut the model before that node with "
        "`cut_at`, pin its other sizes with `input_shapes`, or export it with the batch that you need."
    )

"""The axes along which an op works on each index separately and in the same way, so that a batch may lie there.

A format lists them for each of its ops, from the op's definition. The functions here cover the kinds of op that the
formats share. They raise `Declined` where a rank or an argument is known only at run time.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

from core.graph.contents import dims_in, ints_in
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Declined
from core.graph.shapes import NUMPY, Broadcast, BroadcastRule, Dim, Shape, is_static

_T = TypeVar("_T")
_OPEN_END = 10**9
"""Exporters write at least this for a slice that runs to the end."""


@dataclass(frozen=True)
class ParallelAxis:
    operands: Mapping[int, int]
    """The axis in each operand that has it, by port. Any other operand is used whole for every index."""
    result: int | tuple[int | None, ...]
    """The axis in all results, or in each. None for a result that depends on more than one index."""
    broadcasting: Collection[int] = ()
    """The ports at which a size of 1 stands for every index."""
    size_entry: tuple[int, int] | None = None
    """The port of a list that states the size of this axis, and the place in that list."""
    outer: Fraction | None = Fraction(1)
    inner: Fraction | None = Fraction(1)
    """For an op that merges axes: the sizes that it puts before and after this one. None if dynamic."""


@dataclass(frozen=True)
class BodyPorts:
    """How a branch or a loop is wired to its body. An axis is one that a loop steps along, or stacks results in."""

    inputs: Mapping[Value, tuple[int, int | None]]
    """For a body's input: the node's port, and the axis that is taken away."""
    results: Sequence[tuple[Value, int | None]]
    """For each of the node's results: the body's value, and the axis that is put in."""
    carried: Mapping[Value, Value]
    """For a body's input: the value that it takes in the next step."""
    deciding: Sequence[Value]
    """The conditions and counts, which say whether the body runs."""


Axes = list[ParallelAxis]
AxesRule = Callable[[Node], Axes]


def shape_at(node: Node, port: int = 0) -> Shape:
    if (value := node.input(port)) is None or value.shape is None:
        raise Declined(f"the rank of its operand {port} is known only at run time")
    return value.shape


def result_shape(node: Node) -> Shape:
    if node.output.shape is None:
        raise Declined("the rank of its result is known only at run time")
    return node.output.shape


def required(argument: _T | None) -> _T:
    if argument is None:
        raise Declined("the axes that it works on are known only at run time")
    return argument


def ints_at(node: Node, port: int) -> list[int]:
    return required(ints_in(node.input(port)))


def entries_of(sizes: Value | None) -> list[Dim]:
    """A list of sizes with None for each computed one, also in a format whose inference does not follow such lists."""
    entries, maker = required(dims_in(sizes)), sizes and sizes.producer
    if maker and None in entries and is_op(maker, "Concat", "CONCATENATION", "PACK"):
        return [entry for part in maker.operands for entry in entries_of(part)]
    return entries


def only(axes: Iterable[int], ports: Iterable[int] = (0,)) -> Axes:
    """These axes, at the same place in the operands and the results."""
    return [ParallelAxis(dict.fromkeys(ports, axis), axis) for axis in axes]


def first_axis(node: Node) -> Axes:
    """For convolutions, pools and the like."""
    return only([0])


def every_axis(node: Node) -> Axes:
    return all_but(node, ())


def all_but(node: Node, axes: Iterable[int], ports: Sequence[int] = (0,), keeps_axes: bool = True) -> Axes:
    """For an op that works across these axes, and may remove them."""
    rank = len(shape_at(node, ports[0]))
    crossed = {axis % rank for axis in axes if rank}
    others = [axis for axis in range(rank) if axis not in crossed]
    return [ParallelAxis(dict.fromkeys(ports, axis), axis if keeps_axes else i) for i, axis in enumerate(others)]


def before(node: Node, axis: int) -> Axes:
    """For an op that works across this axis and all later ones."""
    return only(range(len(shape_at(node)))[:axis])


def inserting(node: Node, axes: Collection[int], ports: Sequence[int] = (0,)) -> Axes:
    """For an op whose result has new axes at these places."""
    rank = len(shape_at(node, ports[0])) + len(axes)
    old = sorted(set(range(rank)) - {axis % rank for axis in axes})
    return [ParallelAxis(dict.fromkeys(ports, axis), place) for axis, place in enumerate(old)]


def squeezing(node: Node, axes: Sequence[int]) -> Axes:
    """Without axes, which ones go depends on the batch's size."""
    return all_but(node, axes, keeps_axes=False) if axes else []


def transposing(permutation: Sequence[int]) -> Axes:
    return [ParallelAxis({0: axis % len(permutation)}, place) for place, axis in enumerate(permutation)]


def all_ports(node: Node) -> range:
    return range(len(node.inputs))


def elementwise(node: Node, broadcast: Broadcast = NUMPY, ports: Sequence[int] = ()) -> Axes:
    ranks = {port: len(shape_at(node, port)) for port in ports or all_ports(node)}
    rank = max(ranks.values())
    starts = {port: rank - own for port, own in ranks.items()}
    if broadcast.rule is BroadcastRule.PDPD and broadcast.axis != -1:
        starts = dict.fromkeys(ranks, broadcast.axis) | {0: 0}
    stretching = {
        BroadcastRule.NUMPY: list(ranks)[node.op.lower() == "prelu" :],
        BroadcastRule.PDPD: list(ranks)[1:],
        BroadcastRule.NONE: [],
    }[broadcast.rule]
    return [
        ParallelAxis({p: axis - start for p, start in starts.items() if 0 <= axis - start < ranks[p]}, axis, stretching)
        for axis in range(rank)
    ]


def labelled(operands: Mapping[int, Sequence[object]], result: Sequence[object]) -> Axes:
    """As in an einsum: axes of one label run together, and a label that the result lacks is summed over."""
    return [
        ParallelAxis({port: own.index(label) for port, own in operands.items() if label in own}, axis)
        for axis, label in enumerate(result)
        if all(own.count(label) < 2 for own in operands.values())
    ]


def matmul(node: Node, flips_first: bool = False, flips_second: bool = False, second: int = 1) -> Axes:
    """By NumPy's rules. `second` is the second factor's port."""
    factors: dict[int, list[object]] = {}
    for port, matrix in ((0, "km" if flips_first else "mk"), (second, "nk" if flips_second else "kn")):
        rank = len(shape_at(node, port))
        factors[port] = [*range(2 - rank, 0), *matrix] if rank > 1 else ["k"]
    stacked = range(2 - max(map(len, factors.values())), 0)
    result = [*stacked, *(label for label in "mn" if any(label in own for own in factors.values()))]
    return [replace(axis, broadcasting=(0, second)) for axis in labelled(factors, result)]


def einsum(node: Node, equation: str) -> Axes:
    def labels(term: str, rank: int) -> list[object]:
        head, _, tail = term.partition("...")
        return [*head, *range(len(head) + len(tail) - rank, 0), *tail]

    terms, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1))
    operands = {port: labels(term, len(shape_at(node, port))) for port, term in enumerate(terms.split(","))}
    return labelled(operands, labels(result, len(result_shape(node))))


def gather(node: Node, axis: int, batch_dims: int = 0, data: int = 0, indices: int = 1) -> Axes:
    rank, index_rank = len(shape_at(node, data)), len(shape_at(node, indices))
    axis, batch_dims = axis % rank, batch_dims + index_rank if batch_dims < 0 else batch_dims
    picks = [f"index {place}" for place in range(batch_dims, index_rank)]
    result = [*range(axis), *picks, *range(axis + 1, rank)]
    return labelled({data: range(rank), indices: [*range(batch_dims), *picks]}, result)


def gather_nd(node: Node, batch_dims: int = 0) -> Axes:
    rank, (*listed, depth) = len(shape_at(node)), shape_at(node, 1)
    picks = [*range(batch_dims), *(f"index {place}" for place in range(batch_dims, len(listed)))]
    whole = range(batch_dims + required(depth if isinstance(depth, int) else None), rank)
    return labelled({0: range(rank), 1: picks}, [*picks, *whole])


def scatter_nd(node: Node) -> Axes:
    *listed, depth = shape_at(node, 1)
    first = required(depth if isinstance(depth, int) else None)
    return [ParallelAxis({0: a, 2: a - first + len(listed)}, a) for a in range(first, len(shape_at(node)))]


def by_elements(node: Node, axis: int, ports: Sequence[int]) -> Axes:
    """For a gather or scatter with an index for each element. Indices that are fewer than the data leave some out."""
    return [
        found
        for found in all_but(node, [axis], ports)
        if len(sizes := {shape_at(node, port)[found.operands[port]] for port in ports}) == 1 and None not in sizes
    ]


def padding(node: Node, starts: Sequence[Dim], ends: Sequence[Dim], axes: Sequence[int] = ()) -> Axes:
    pads = zip(axes or range(len(starts)), starts, ends, strict=False)
    return all_but(node, [axis for axis, start, end in pads if (start, end) != (0, 0)])


def tiling(node: Node) -> Axes:
    """There may be more or fewer multiples than axes."""
    multiples, rank = entries_of(node.input(1)), len(shape_at(node))
    multiples = [*[1] * (rank - len(multiples)), *multiples]
    added = len(multiples) - rank
    return [ParallelAxis({0: axis}, added + axis) for axis in range(rank) if multiples[added + axis] == 1]


def expanding(node: Node, ones_stay: bool) -> Axes:
    """For a broadcast to the shape at port 1. With `ones_stay`, a 1 in that shape leaves a size as it is."""
    shape, target, result = shape_at(node), entries_of(node.input(1)), result_shape(node)
    found = []
    for back in range(-len(shape), 0):
        is_stated = -back <= len(target) and not (ones_stay and target[back] == 1)
        if not is_stated or (shape[back] is not None and shape[back] == result[back]):
            entry = (1, len(target) + back) if is_stated else None
            found.append(ParallelAxis({0: len(shape) + back}, len(result) + back, size_entry=entry))
    return found


def resizing(node: Node, port: int, are_sizes: bool, axes: Sequence[int] = ()) -> Axes:
    """`port` has the new sizes or the scales of these axes, or of all."""
    shape, given = shape_at(node), required(node.input(port))
    places = {axis % len(shape): place for place, axis in enumerate(axes or range(len(shape)))}
    found = all_but(node, places)
    for axis, place in places.items():
        if are_sizes and shape[axis] is not None and shape[axis] == result_shape(node)[axis]:
            found.append(ParallelAxis({0: axis}, axis, size_entry=(port, place)))
        elif not are_sizes and _scale_at(given, place) == 1:
            found += only([axis])
    return found


def _scale_at(scales: Value, place: int) -> float | None:
    if scales.producer and is_op(scales.producer, "Concat"):  # Ones, and then computed scales.
        scales = scales.producer.operands[0]
    return float(scales.constant.array().flat[place]) if scales.constant and place < scales.constant.size else None


def whole_cut(
    size: Dim, axis: int, result: int, start: Dim, end: Dim, step: Dim, end_entry: tuple[int, int] | None
) -> Axes:
    """The axis, if a slice takes all of it. `end_entry` says where the end is stated."""
    if (start, step) != (0, 1) or end is None:
        return []
    if isinstance(end, int) and end >= _OPEN_END:
        return [ParallelAxis({0: axis}, result)]
    reaches_end = end == size or (isinstance(end, int) and isinstance(size, int) and end > size)
    return [ParallelAxis({0: axis}, result, size_entry=end_entry)] if reaches_end and end_entry else []


def slicing(node: Node, starts: Sequence[Dim], ends: Sequence[Dim], steps: Sequence[Dim], axes: Sequence[int]) -> Axes:
    """For a slice that keeps the rank, with its ends at port 2 or in an attribute."""
    shape, axes = shape_at(node), axes or range(len(starts))
    found = all_but(node, axes)
    for place, (axis, *cut) in enumerate(zip(axes, starts, ends, steps or [1] * len(starts), strict=False)):
        own, (start, end, step) = axis % len(shape), cut
        found += whole_cut(shape[own], own, own, start, end, step, (2, place) if node.input(2) else None)
    return found


def strided_slicing(node: Node, masked: Callable[[str], Collection[int]]) -> Axes:
    """TensorFlow's slice. `masked` gives the places that are set in a mask, such as `begin` or `new_axis`."""
    shape, starts, ends = shape_at(node), entries_of(node.input(1)), entries_of(node.input(2))
    steps = entries_of(node.input(3)) if node.input(3) else [1] * len(starts)
    ellipsis = next((place for place in range(len(starts)) if place in masked("ellipsis")), len(starts))
    cutting = [place for place in range(len(starts)) if place != ellipsis and place not in masked("new_axis")]
    found, axis, result = [], 0, 0
    for place in range(max(len(starts), ellipsis + 1)):
        if place == ellipsis:
            passed = len(shape) - len(cutting)
            found += [ParallelAxis({0: axis + step}, result + step) for step in range(passed)]
            axis, result = axis + passed, result + passed
        elif place not in cutting:
            result += 1
        elif place in masked("shrink_axis"):
            axis += 1
        else:
            start = 0 if place in masked("begin") else starts[place]
            end = _OPEN_END if place in masked("end") else ends[place]
            found += whole_cut(shape[axis], axis, result, start, end, steps[place], (2, place))
            axis, result = axis + 1, result + 1
    return found


def merging(node: Node, axes: range, result: int) -> Axes:
    """For an op that merges these neighbouring axes into one."""
    shape = shape_at(node)

    def product(sizes: Shape) -> Fraction | None:
        return Fraction(math.prod(sizes)) if is_static(sizes) else None

    return [
        ParallelAxis({0: a}, result, outer=product(shape[axes.start : a]), inner=product(shape[a + 1 : axes.stop]))
        for a in axes
    ]


def blocks_to_batch(node: Node) -> Axes:
    return [ParallelAxis({0: 0}, 0, outer=Fraction(math.prod(ints_at(node, 1))))]


def batch_to_blocks(node: Node) -> Axes:
    return [ParallelAxis({0: 0}, 0, outer=Fraction(1, math.prod(ints_at(node, 1)) or 1))]

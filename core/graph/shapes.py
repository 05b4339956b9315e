"""Shapes, and the rules by which operands broadcast."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import TypeGuard, overload

Dim = int | str | None
"""A size, a name or unknown. Dimensions of one name are equal; two unknown ones need not be."""
Shape = tuple[Dim, ...]

ANONYMOUS = "?"
"""Starts the names that inference invents. Users see such a dimension as unknown."""


class BroadcastRule(StrEnum):
    NONE = "none"
    NUMPY = "numpy"
    PDPD = "pdpd"


@dataclass(frozen=True)
class Broadcast:
    rule: BroadcastRule
    axis: int = -1
    """For pdpd: the dimension of the first operand at which the others start."""


_WHOLE_NUMBERS = frozenset((int, bool))
NUMPY = Broadcast(BroadcastRule.NUMPY)
NO_BROADCAST = Broadcast(BroadcastRule.NONE)


class BroadcastError(ValueError):
    """The operands' shapes do not go together."""


def is_static(shape: Sequence[Dim] | None) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and _WHOLE_NUMBERS.issuperset(map(type, shape))


def same_shape(a: Shape | None, b: Shape | None) -> bool:
    """Whether the two are certainly equal."""
    return a is not None and a == b and None not in a


def stretches(shape: Shape | None, other: Shape | None) -> bool:
    """Whether broadcasting with a tensor of the first shape may change one of the other."""
    if shape is None or other is None:
        return shape != ()
    pairs = zip(reversed(shape), reversed(other), strict=False)
    return len(shape) > len(other) or any(dim is None or dim not in (1, held) for dim, held in pairs)


def public_dims(shape: Shape) -> list[Dim]:
    return [None if isinstance(dim, str) and dim.startswith(ANONYMOUS) else dim for dim in shape]


def show(shape: Shape | None) -> str:
    if shape is None:
        return "(unknown rank)"
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in public_dims(shape)) + "]"


@overload
def pad_left(shape: tuple[int, ...], rank: int) -> tuple[int, ...]: ...
@overload
def pad_left(shape: Shape, rank: int) -> Shape: ...
def pad_left(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def inserted_axes(shape: Shape, padded: Shape) -> list[int] | None:
    """The axes of `padded` that are ones put into `shape`, or None if it differs in another way."""
    axes, rest = [], list(shape)
    for axis in reversed(range(len(padded))):
        if rest and rest[-1] == padded[axis]:
            rest.pop()
        elif padded[axis] == 1:
            axes.append(axis)
        else:
            return None
    return None if rest else axes[::-1]


def align(shapes: Sequence[Shape], broadcast: Broadcast) -> list[Shape]:
    """Each operand's shape at the output's rank, with ones where the rule lets it stretch."""
    return list(_aligned(tuple(shapes), broadcast))


@lru_cache(maxsize=4096)
def _aligned(shapes: tuple[Shape, ...], broadcast: Broadcast) -> list[Shape]:
    rank = max(map(len, shapes))
    if broadcast.rule is BroadcastRule.PDPD:
        aligned = [shapes[0]] + [_place(shape, len(shapes[0]), broadcast.axis) for shape in shapes[1:]]
    elif broadcast.rule is BroadcastRule.NUMPY:
        aligned = [pad_left(shape, rank) for shape in shapes]
    else:
        aligned = list(shapes)
    if any(len(shape) != rank for shape in aligned) or not all(
        _fit(dims, broadcast.rule) for dims in zip(*aligned, strict=True)
    ):
        at_axis = f" at axis {broadcast.axis}" if broadcast.rule is BroadcastRule.PDPD else ""
        raise BroadcastError(
            f"shapes {' and '.join(map(show, shapes))} cannot broadcast under the rule '{broadcast.rule}'{at_axis}"
        )
    return aligned


def _place(shape: Shape, rank: int, axis: int) -> Shape:
    start = rank - len(shape) if axis == -1 else axis
    while shape and shape[-1] == 1:
        shape = shape[:-1]
    if start < 0:
        return (1,) * (rank + 1)  # No position fits. The caller notices that from the wrong rank.
    return (1,) * start + shape + (1,) * (rank - start - len(shape))


def _fit(dims: Sequence[Dim], rule: BroadcastRule) -> bool:
    fixed = {BroadcastRule.NONE: len(dims), BroadcastRule.PDPD: 1, BroadcastRule.NUMPY: 0}[rule]
    return len({dim for port, dim in enumerate(dims) if isinstance(dim, int) and (dim != 1 or port < fixed)}) <= 1


def broadcast_dim(dims: Sequence[Dim]) -> Dim:
    """What one axis of aligned operands stretches to."""
    wide = [dim for dim in dims if dim != 1]
    for dim in wide:
        if isinstance(dim, int):
            return dim
    if not wide:
        return 1
    return wide[0] if len(set(wide)) == 1 else None


def output_shape(shapes: Sequence[Shape], broadcast: Broadcast) -> Shape:
    aligned = align(shapes, broadcast)
    dims = tuple(broadcast_dim(column) for column in zip(*aligned, strict=True))
    if broadcast.rule is BroadcastRule.NUMPY:
        return dims
    return tuple(first if dim is None else dim for first, dim in zip(aligned[0], dims, strict=True))

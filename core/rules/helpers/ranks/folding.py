"""Merges neighbouring axes, so that a tensor keeps its elements in their order at a lower rank."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from core.graph.graph import Value
from core.graph.proposals import Declined
from core.graph.shapes import is_static

Dims = tuple[int, ...]
_IMAGE_RANK = 4
_LONGEST_AXIS = 2**16 - 1
"""NPUs hold a size in 16 bits."""


def dims_of(value: Value) -> Dims:
    assert is_static(value.shape)
    return value.shape


@dataclass(frozen=True)
class Folding:
    groups: Sequence[Sequence[int]]
    """For each new axis, the old ones that it stands for."""

    def of(self, shape: Sequence[int]) -> Dims:
        return tuple(math.prod(shape[axis] for axis in group) for group in self.groups)

    def place(self, axis: int) -> int:
        return next(place for place, group in enumerate(self.groups) if axis in group)


def fewest_axes(shape: Dims, apart: Collection[int] = (), kinds: Sequence[Hashable] | None = None) -> int:
    """The lowest rank that `fold` can reach."""
    groups = [[axis] for axis, size in enumerate(shape) if size > 1 or axis in apart]
    return len(groups) - len(_mergeable_groups(groups, apart, kinds))


def fold(shape: Dims, limit: int, apart: Collection[int] = (), kinds: Sequence[Hashable] | None = None) -> Folding:
    """Only neighbours of one kind merge, and none of those `apart`.

    Devices do best with a batch of 1, the channels as they were, and no long axis. So this merges no more than leaves
    room for such a batch, and the last axis last.
    """
    groups = [[axis] for axis, size in enumerate(shape) if size > 1 or axis in apart]
    usual = min(limit, _IMAGE_RANK)

    def length(seam: int) -> int:
        return math.prod(shape[axis] for axis in groups[seam] + groups[seam + 1])

    while len(groups) >= usual and (seams := _mergeable_groups(groups, apart, kinds)):
        seam = min(seams, key=lambda seam: (length(seam) > _LONGEST_AXIS, seam == len(groups) - 2, length(seam)))
        if len(groups) <= limit and length(seam) > _LONGEST_AXIS:
            break
        groups[seam : seam + 2] = [groups[seam] + groups[seam + 1]]
    if len(groups) > limit:
        raise Declined(f"its axes cannot be merged into fewer than {len(groups)}")
    return Folding([*[()] * (usual - len(groups)), *groups])


def _mergeable_groups(groups: list[list[int]], apart: Collection[int], kinds: Sequence[Hashable] | None) -> list[int]:
    """The groups that can merge with the next."""
    firsts = enumerate(pairwise(group[0] for group in groups))
    return [
        seam for seam, (a, b) in firsts if a not in apart and b not in apart and (not kinds or kinds[a] == kinds[b])
    ]

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress

import numpy as np

from core.engine.context import Context
from core.engine.rule import Example, Rule, Stage
from core.graph.graph import Graph, Value
from core.graph.proposals import Declined, DropConstants
from core.graph.tensor import Array

_SAMPLED_BYTES = 256


def _duplicates(root: Graph, ctx: Context) -> Iterator[DropConstants]:
    alike: dict[Hashable, list[Value]] = {}
    for value in (value for graph in root.with_bodies() for value in graph.constants):
        if value.constant and value.uses and not value.is_output:
            scope = None if ctx.ops.bodies_read_outer_values else value.graph
            key = (scope, value.constant.dtype, value.constant.shape, ctx.ops.annotation(value))
            alike.setdefault(key, []).append(value)
    sets = list(alike.values())
    for mark in (_first_bytes, _sample):
        sets = [smaller for values in sets if len(values) > 1 for smaller in _grouped_by(values, mark)]
    for first, *others in sets:
        if others := [other for other in others if _is_equal(first, other)]:
            yield DropConstants(others, f"These constants are equal to {first.name!r}", in_favour_of=first)


def _grouped_by(values: list[Value], mark: Callable[[Value], bytes]) -> list[list[Value]]:
    by_mark: dict[bytes, list[Value]] = {}
    with suppress(Declined):  # Data of a type that cannot be read.
        for value in values:
            by_mark.setdefault(mark(value), []).append(value)
    return list(by_mark.values())


def _first_bytes(value: Value) -> bytes:
    """Tells most weights apart, without reading them whole."""
    assert value.constant is not None
    return value.constant.first(_SAMPLED_BYTES).tobytes()


def _bytes_of(value: Value) -> Array:
    assert value.constant is not None
    return np.ascontiguousarray(value.constant.array()).reshape(-1).view(np.uint8)


def _sample(value: Value) -> bytes:
    """Tells apart weights whose first bytes are equal, without holding two of them in memory at once."""
    assert value.constant is not None
    if value.constant.size <= _SAMPLED_BYTES:
        return b""
    data = _bytes_of(value)
    return data[:: (data.size // _SAMPLED_BYTES) | 1].tobytes()


def _is_equal(a: Value, b: Value) -> bool:
    assert a.constant is not None
    return a.constant.size <= _SAMPLED_BYTES or np.array_equal(_bytes_of(a), _bytes_of(b))


merge_duplicate_constants = Rule(
    "merge-duplicate-constants",
    "Keeps one of each set of equal constants.",
    None,
    stage=Stage.CLEAN_UP,
    for_constants=_duplicates,
    examples=(Example("(x[2, 3] * 0.7 + y[2, 3]) * 0.7"),),
)

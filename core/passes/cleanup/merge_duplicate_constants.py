from collections.abc import Hashable, Iterator
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from core.graph.graph import Graph, Value
from core.graph.proposals import Declined, DropConstants
from core.graph.tensor import Array, Tensor
from core.passes.context import Context
from core.passes.rule import Example, Rule, Stage

_SAMPLED_BYTES = 256
_samples: WeakKeyDictionary[Tensor, bytes] = WeakKeyDictionary()


def _duplicates(root: Graph, ctx: Context) -> Iterator[DropConstants]:
    alike: dict[Hashable, list[Value]] = {}
    for value in (value for graph in root.with_bodies() for value in graph.constants):
        if value.constant and value.uses and not value.is_output:
            scope = None if ctx.ops.bodies_read_outer_values else value.graph
            key = (scope, value.constant.dtype, value.constant.shape, ctx.ops.annotation(value))
            alike.setdefault(key, []).append(value)
    for values in (values for values in alike.values() if len(values) > 1):
        by_sample: dict[bytes, list[Value]] = {}
        with suppress(Declined):  # Data of a type that cannot be read.
            for value in values:
                by_sample.setdefault(_sample(value), []).append(value)
        for first, *others in by_sample.values():
            if others := [other for other in others if _is_equal(first, other)]:
                yield DropConstants(others, f"These constants are equal to {first.name!r}", in_favour_of=first)


def _bytes_of(value: Value) -> Array:
    assert value.constant is not None
    return np.ascontiguousarray(value.constant.array()).reshape(-1).view(np.uint8)


def _sample(value: Value) -> bytes:
    """Tells most weights apart, without holding two of them at once."""
    assert value.constant is not None
    if value.constant not in _samples:
        data = _bytes_of(value)
        _samples[value.constant] = data[:: (data.size // _SAMPLED_BYTES) | 1].tobytes()
    return _samples[value.constant]


def _is_equal(a: Value, b: Value) -> bool:
    assert a.constant is not None
    return a.constant.nbytes <= _SAMPLED_BYTES or np.array_equal(_bytes_of(a), _bytes_of(b))


merge_duplicate_constants = Rule(
    "merge-duplicate-constants",
    "Keeps one of each set of equal constants.",
    None,
    stage=Stage.CLEAN_UP,
    for_constants=_duplicates,
    examples=(Example("(x[2, 3] * 0.7 + y[2, 3]) * 0.7"),),
)

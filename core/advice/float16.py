"""Finds the numbers that a device which computes in float16 would turn into infinity."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from core.checks.equivalence.inconclusive import Inconclusive
from core.checks.equivalence.samples import Samples
from core.checks.equivalence.search import InputSearch
from core.checks.equivalence.values import known_bytes, too_large
from core.graph.graph import Graph, Value
from core.graph.model import Feeds, Model, RunError, Session, Setup
from core.options import VerifyOptions
from core.report.model import Overflow

LARGEST = float(np.finfo(np.float16).max)
_MASK = -1e9
_WATCHED_BYTES = 256 << 20
_GUESSED_DYNAMIC_SIZE = 16
_MOST_NAMED_IN_A_WARNING = 5


def overflows(model: Model, samples: Samples, options: VerifyOptions) -> list[Overflow]:
    """The model must be as it was read, since it is its file that runs. Constants come first, then running order."""
    constants = [value for graph in model.graphs() for value in graph.constants if value.uses and _is_wide(value)]
    largest = {value: _largest(value.constant.array()) for value in constants if value.constant}
    for entry in model.entries() if options.enabled else ():
        # A model that cannot run here is for verification to report.
        with suppress(RunError, Inconclusive, MemoryError):
            for value, magnitude in _magnitudes(model, entry, samples.get(entry.name, {}), options):
                largest[value] = max(largest.get(value, 0), magnitude)
    return [
        Overflow(name=value.name, is_constant=bool(value.constant), largest=magnitude)
        for value, magnitude in largest.items()
        if magnitude > LARGEST
    ]


def overflow_warning(found: Sequence[Overflow]) -> str:
    named = [
        f"{'the constant' if overflow.is_constant else 'the tensor'} {overflow.name!r} ({overflow.largest:.3g})"
        for overflow in found[:_MOST_NAMED_IN_A_WARNING]
    ]
    more = f", and {len(found) - len(named)} more" if len(found) > len(named) else ""
    return (
        f"The device computes in float16, which ends at {LARGEST:,.0f}. These overflow it: {', '.join(named)}{more}. "
        "What is computed from them is wrong there."
    )


def _magnitudes(
    model: Model, entry: Graph, samples: Mapping[str, Feeds], options: VerifyOptions
) -> Iterator[tuple[Value, float]]:
    watched = [value for node in entry.ordered() for value in node.outputs if value.name and _is_wide(value)]
    runtime = next(filter(model.shows_inner_tensors, model.runtimes()), None)
    if not (watched and runtime) or too_large(entry.values()):
        return
    names = {value.name for value in entry.inputs}  # A cut may have removed some.
    inputs: list[Feeds] = [{name: feeds[name] for name in feeds if name in names} for feeds in samples.values()]
    for batch in _batches(watched):
        session = model.open(entry, Setup(runtime, options.seed, [value.name for value in batch]))
        runs = (session.run(feeds) for feeds in inputs) if inputs else _search(model, entry, session, options, inputs)
        for results in runs:
            yield from ((value, _largest(results[value.name])) for value in batch)


def _search(
    model: Model, entry: Graph, session: Session, options: VerifyOptions, inputs: list[Feeds]
) -> Iterator[dict[str, Any]]:
    """Makes up the inputs that verification does, and adds them to `inputs`."""
    search = InputSearch(model, entry, session, [value.name for value in entry.outputs], options)
    for attempt in search.attempts(with_extras=False):
        inputs.append(attempt.feeds)
        yield attempt.results


def _batches(values: Sequence[Value]) -> Iterator[list[Value]]:
    """All of a large model's tensors would not fit into memory at once."""
    batch: list[Value] = []
    size = 0
    for value in values:
        if batch and size + known_bytes(value, _GUESSED_DYNAMIC_SIZE) > _WATCHED_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(value)
        size += known_bytes(value, _GUESSED_DYNAMIC_SIZE)
    yield batch


def _is_wide(value: Value) -> bool:
    return value.dtype in (np.float32, np.float64)


def _largest(array: Any) -> float:
    """Infinity is the same in every type, and a mask hides its element in float16 too, so neither counts."""
    largest = float(max(-np.min(array, initial=0), np.max(array, initial=0)))
    if largest <= LARGEST:
        return largest
    return float(np.abs(array[np.isfinite(array) & (array > _MASK)]).max(initial=0))

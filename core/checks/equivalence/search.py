"""Looks for generated inputs on which the original runs within time and memory limits, and then varies them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice, starmap
from typing import Any

import numpy as np

from core.base.sandbox import Allowance, CrashError, HangError, allowing
from core.checks.equivalence.compare import has_usable_values, magnitude_of
from core.checks.equivalence.edges import Edge, EdgeValues
from core.checks.equivalence.inconclusive import (
    NEEDS_SAMPLES,
    NO_SAMPLES_CAN_HELP,
    Inconclusive,
    KernelMissing,
    brief,
    lacks_a_kernel,
)
from core.checks.equivalence.sizes import Shapes, Sizes, guesses, variations
from core.checks.equivalence.values import Values, hints_for, is_length, is_mask, known_bytes, make_inputs
from core.graph.graph import Graph, Value
from core.graph.hints import InputHint
from core.graph.model import Feeds, Model, RunError, Session
from core.graph.roles import Role
from core.graph.shapes import is_static, show
from core.graph.tensor import is_plain
from core.options import VerifyOptions

_SPARE_DRAWS = 5
_MOST_CRASHES = 16
MOST_HANGS = 3
_MOST_FAILED_VARIATIONS = 48
_HUGE_OUTPUT = 1e6
LEAST_SECONDS = 15
_BYTES_A_SECOND = 5 << 20
_LEAST_MEMORY = 3 << 29
# A run's cost is counted in bytes and not timed, so that every machine makes the same runs.
_BYTES_A_NODE = 20_000
_BYTES_FOR_EXTRA_RUNS = 16 << 20
_MOST_EXTRA_RUNS = 24


@dataclass(frozen=True)
class Attempt:
    """A completed run of the original."""

    label: str
    feeds: Feeds
    results: dict[str, Any]
    seconds: float
    is_extra: bool = False
    edge: Edge | None = None


def attempt(session: Session, feeds: Feeds, label: str, is_extra: bool = False, edge: Edge | None = None) -> Attempt:
    start = time.monotonic()
    results = session.run(feeds)
    return Attempt(label, feeds, results, time.monotonic() - start, is_extra, edge)


def _is_mask(value: Value) -> bool:
    return value.dtype is not None and is_mask(value.name, value.dtype)


def _holds_data(value: Value, hint: InputHint) -> bool:
    """Whether the input holds data, as opposed to indices, a mask or sizes."""
    is_a_length = value.dtype is not None and is_length(value.name, value.dtype, value.rank or 0)
    return not (hint.below or hint.sets_sizes or is_a_length or _is_mask(value))


class InputSearch:
    def __init__(
        self, model: Model, entry: Graph, session: Session, outputs: Sequence[str], options: VerifyOptions
    ) -> None:
        self._session, self._outputs, self._options = session, outputs, options
        self._hints = hints_for(model, entry)
        self._inputs = list(self._hints)
        constants = [value for graph in model.graphs() for value in graph.constants]
        self._edges = EdgeValues(constants, np.random.default_rng(options.seed))
        self._weight_bytes = sum(map(known_bytes, constants))
        self._nodes = list(model.nodes())
        self._has_loops = any(model.dialect.has_role(node, Role.LOOP) for node in self._nodes)
        self._computed_bytes = sum(known_bytes(value) for node in self._nodes for value in node.outputs)
        self._allowance = self._first_allowance()
        self._draws = count(1)
        self._tried: set[Shapes] = set()
        self._failures: list[Exception] = []
        self._ran = False
        self._is_always_empty = all(0 in (value.shape or ()) for value in entry.outputs)

    def attempts(self, with_extras: bool) -> Iterator[Attempt]:
        """As many ordinary runs as were asked for, and then the extra ones. Raises `Inconclusive`."""
        base, values, first = self._first()
        moved = sum(getattr(array, "nbytes", 0) for array in (*first.feeds.values(), *first.results.values()))
        cost = moved + self._computed_bytes + self._weight_bytes // 8 + _BYTES_A_NODE * len(self._nodes)
        more = min(_BYTES_FOR_EXTRA_RUNS // max(cost, 1), _MOST_EXTRA_RUNS)
        # The first run shows how long the original takes. A run that takes far longer is treated as a hang.
        self._allowance = Allowance(3 + 6 * first.seconds, self._allowance.bytes)
        self._failures.clear()
        self._tried = {base.shapes}
        yield first
        del first
        varied = variations(base)
        yield from self._ordinary(base, values, varied)
        if self._inputs and with_extras:
            yield from islice(self._other_sizes(values, varied if more else islice(varied, 1)), 1 + more)
            yield from self._on_edges(base, values, more)

    def _first_allowance(self) -> Allowance:
        seconds = LEAST_SECONDS + (self._weight_bytes + self._computed_bytes) / _BYTES_A_SECOND
        is_fixed = all(is_static(value.shape) and not hint.sets_sizes for value, hint in self._hints.items())
        if is_fixed and not self._has_loops:
            return Allowance(20 * seconds)  # No other input would be cheaper.
        return Allowance(seconds, _LEAST_MEMORY + 2 * self._weight_bytes + 8 * self._computed_bytes)

    def _first(self) -> tuple[Sizes, Values, Attempt]:
        has_integers = any(value.dtype is not None and value.dtype.kind in "iub" for value in self._inputs)
        kinds = [Values.SIGNED, Values.POSITIVE] + [Values.ONES, Values.TWOS, Values.ZEROS] * has_integers
        kinds += [Values.LARGE]  # In case the other values all stay below some threshold in the model.
        candidates = guesses(self._inputs)
        for values in kinds[: None if self._inputs else 1]:
            ran, too_few, too_many = [], -1, float("inf")
            for sizes in candidates:
                if not too_few < sizes.elements < too_many:
                    continue
                found = self._try(sizes, values, 0)
                if found and self._is_informative(found):
                    return self._scaled_down_if_huge(sizes, values, found)
                ran += [sizes] if found else []
                if found or isinstance(self._failures[-1], CrashError):
                    too_few = 2 * sizes.elements  # A signal may be shorter than one frame.
                elif isinstance(self._failures[-1], MemoryError):
                    too_many = sizes.elements
                elif isinstance(self._failures[-1], HangError):
                    break  # A loop that does not end needs other values, not other sizes.
            candidates = ran[:1] or candidates
        # A draw may be unlucky, or set a switch in a way that does not run.
        for run in range(1, 1 + _SPARE_DRAWS * bool(self._inputs)):
            if (found := self._try(candidates[0], Values.SIGNED, run)) and self._is_informative(found):
                return candidates[0], Values.SIGNED, found
        raise self._inconclusive()

    def _scaled_down_if_huge(self, sizes: Sizes, values: Values, found: Attempt) -> tuple[Sizes, Values, Attempt]:
        """Huge outputs hide errors in their smaller elements, so this tries smaller inputs if the outputs are huge."""
        if values is Values.SIGNED and self._has_huge_outputs(found):
            small = self._try(sizes, Values.SMALL, 0)
            if small and self._is_informative(small) and not self._has_huge_outputs(small):
                return sizes, Values.SMALL, small
        return sizes, values, found

    def _has_huge_outputs(self, found: Attempt) -> bool:
        return any(magnitude_of(found.results[name]) > _HUGE_OUTPUT for name in self._outputs)

    def _ordinary(self, base: Sizes, values: Values, varied: Iterator[list[Sizes]]) -> Iterator[Attempt]:
        done, misses = 1, 0
        while done < self._options.runs and misses <= _SPARE_DRAWS:
            run = next(self._draws)
            found = self._first_that_runs(next(varied, []), values, run, is_extra=False) or self._try(base, values, run)
            if found and self._is_informative(found):
                done += 1
                yield found
            else:
                misses += 1
                if found:  # It has shapes to compare, but does not count as one of the runs that were asked for.
                    yield replace(found, is_extra=True)

    def _other_sizes(self, values: Values, varied: Iterator[list[Sizes]]) -> Iterator[Attempt]:
        for alternatives in varied:
            if found := self._first_that_runs(alternatives, values, next(self._draws), is_extra=True):
                yield found

    def _first_that_runs(self, candidates: list[Sizes], values: Values, run: int, is_extra: bool) -> Attempt | None:
        for sizes in candidates:
            if sizes.shapes not in self._tried and len(self._failures) < _MOST_FAILED_VARIATIONS:
                self._tried.add(sizes.shapes)
                if found := self._try(sizes, values, run, is_extra):
                    return found
        return None

    def _on_edges(self, base: Sizes, values: Values, more: int) -> Iterator[Attempt]:
        # A costly model gets a batch of 1 here, which saves time and is one more size.
        candidates = [base] if more or base.with_one_row() == base else [base.with_one_row(), base]
        edges = [*Edge, *[Edge.CONSTANTS] * (more // 2)]
        if not more and not any(starmap(_holds_data, self._hints.items())):
            edges = [Edge.ZEROS, Edge.ONES]  # For indices and masks, the other edge cases are ordinary values.
        for number, edge in enumerate(edges):
            is_mixed = number >= len(Edge) and number % 2 == 1
            for sizes in candidates:
                if found := self._on_edge(sizes, values, edge, is_mixed):
                    yield found
                    break

    def _on_edge(self, sizes: Sizes, values: Values, edge: Edge, is_mixed: bool) -> Attempt | None:
        """`is_mixed` leaves some inputs ordinary, since a 0 in one may hide what another does."""
        run = next(self._draws)
        ordinary = make_inputs(self._inputs, self._hints.__getitem__, sizes.shapes, values, self._options.seed, run)
        edges = {}
        for place, (value, hint) in enumerate(self._hints.items()):
            array, is_left = ordinary[value.name], is_mixed and len(self._hints) > 1 and (place + run // 2) % 2
            below = 2 if _is_mask(value) else hint.below
            is_switch = array.dtype.kind == "b" and array.size == 1
            is_size = (hint.sets_sizes and not below) or is_length(value.name, array.dtype, array.ndim)
            if is_plain(array.dtype) and not (is_left or is_switch or is_size):
                edges[value.name] = self._edges.array(edge, array.dtype, array.shape, below)
        floats = {name: array for name, array in edges.items() if array.dtype.kind == "f"}
        for changed in (edges, floats) if 0 < len(floats) < len(edges) else (edges,):
            if found := self._run(ordinary | changed, is_extra=True, edge=edge):
                return found
        return None

    def _try(self, sizes: Sizes, values: Values, run: int, is_extra: bool = False) -> Attempt | None:
        try:
            feeds = make_inputs(self._inputs, self._hints.__getitem__, sizes.shapes, values, self._options.seed, run)
        except RunError as error:
            self._failures.append(error)
            return None
        return self._run(feeds, is_extra)

    def _run(self, feeds: Feeds, is_extra: bool, edge: Edge | None = None) -> Attempt | None:
        crashes, hangs = (sum(isinstance(error, kind) for error in self._failures) for kind in (CrashError, HangError))
        if crashes >= _MOST_CRASHES or hangs >= MOST_HANGS:
            return None
        dynamic = [f"{v.name} {show(feeds[v.name].shape)}" for v in self._inputs if not is_static(v.shape)]
        label = f"{edge or 'made-up inputs'}{' with ' * bool(dynamic)}{', '.join(dynamic[:4])}"
        try:
            with allowing(self._allowance):
                found = attempt(self._session, feeds, label, is_extra, edge)
        except (RunError, MemoryError) as error:
            self._failures.append(error.with_traceback(None))
            return None
        self._ran = True
        return found

    def _is_informative(self, found: Attempt) -> bool:
        return self._is_always_empty or any(has_usable_values(found.results[name]) for name in self._outputs)

    def _inconclusive(self) -> Inconclusive:
        first = None if self._ran else self._failures[0]
        if isinstance(first, MemoryError):
            why = "it needs more memory than a made-up run is given"
        else:
            why = f"it fails on each: {brief(first)}" if first else "its outputs are empty or NaN on each"
        if first and all(map(lacks_a_kernel, self._failures)):
            return KernelMissing(first)
        if not self._inputs:
            return Inconclusive(f"The original takes no inputs, and gives no result here ({why}).", NO_SAMPLES_CAN_HELP)
        if any(value.dtype is None for value in self._inputs):
            return Inconclusive(f"No input can be made up: {brief(self._failures[0])}.", NO_SAMPLES_CAN_HELP)
        return Inconclusive(f"No made-up input suits the original ({why}).", NEEDS_SAMPLES)

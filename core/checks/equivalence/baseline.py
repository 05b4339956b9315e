"""Runs the original, and puts its results on disk so that only one model is in memory at a time."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from core.base.sandbox import Allowance, allowing
from core.checks.equivalence.compare import compare, has_usable_values, magnitude_of, range_of
from core.checks.equivalence.edges import Edge
from core.checks.equivalence.inconclusive import (
    NEEDS_MEMORY,
    NEEDS_OTHER_SAMPLES,
    NO_SAMPLES_CAN_HELP,
    Inconclusive,
    KernelMissing,
    brief,
    lacks_a_kernel,
)
from core.checks.equivalence.search import Attempt, InputSearch, attempt
from core.checks.equivalence.values import too_large
from core.graph.graph import Graph
from core.graph.model import Feeds, Model, RunError, Session, Setup
from core.graph.shapes import show
from core.options import VerifyOptions

_INNER_BYTES_OF_AN_EXTRA_RUN = 64 << 20


@dataclass(frozen=True)
class Run:
    label: str
    path: Path
    seconds: float
    is_extra: bool
    """Whether it was made in addition to the runs that the user asked for."""
    edge: Edge | None

    def load(self) -> tuple[Feeds, dict[str, Any]]:
        with self.path.open("rb") as file:
            return pickle.load(file)  # type: ignore[no-any-return]  # Written by `_store` in this very run.

    @property
    def allowance(self) -> Allowance:
        """The time that another model may take on the same inputs before it counts as hanging."""
        return Allowance(20 + 50 * self.seconds)


@dataclass
class Baseline:
    original: Model
    entry: Graph
    setup: Setup
    outputs: Sequence[str]
    runs: list[Run]
    scratch: Path
    is_sampled: bool = False
    """Whether the inputs are the user's own."""
    noise: dict[tuple[bool, str], float] | None = field(default=None, init=False)
    """How far each tensor moves when the weights' last bits change, by (is an edge-case run, name).

    None until measured.
    """

    @cached_property
    def magnitudes(self) -> dict[str, float]:
        """Of each tensor in the ordinary runs."""
        return self._largest(magnitude_of)

    @cached_property
    def ranges(self) -> dict[str, float]:
        """Of each tensor in the ordinary runs."""
        return self._largest(range_of)

    def _largest(self, measure: Callable[[Any], float]) -> dict[str, float]:
        found: dict[str, float] = {}
        for run in (run for run in self.runs if not run.is_extra):
            for name, result in run.load()[1].items():
                found[name] = max(found.get(name, 0), measure(result))
        return found

    def kernel_spread(self, name: str, on_edges: bool) -> float:
        """How far the tensor moves when the runtime computes the original with another set of kernels."""
        return max(self._spreads.get((is_edge, name), 0) for is_edge in (False, on_edges))

    @cached_property
    def _spreads(self) -> dict[tuple[bool, str], float]:
        found: dict[tuple[bool, str], float] = {}
        for setup in self.original.other_kernel_sets(self.setup):
            for run, other in replace(self, setup=setup).repeated(self.runs).items():
                expected, actual = run.load()[1], other.load()[1]
                other.path.unlink()
                for name in expected.keys() & actual.keys():
                    key = run.edge is not None, name
                    error = compare(expected[name], actual[name], VerifyOptions()).error
                    found[key] = max(found.get(key, 0), error if math.isfinite(error) else 0)
        return found

    def again(self, runs: Sequence[Run], **changes: Any) -> "Baseline":
        """The original under another setup, on those of these inputs with which it still runs."""
        other = replace(self, setup=replace(self.setup, **changes))
        return replace(other, runs=list(other.repeated(runs).values()))

    def repeated(self, runs: Sequence[Run]) -> dict[Run, Run]:
        """Runs the original on the inputs of these. Leaves out those on which it fails."""
        watch = [*self.setup.watch, *_cut_outputs(self.entry, self.outputs)]
        found = {}
        with suppress(RunError):
            session = self.original.open(self.entry, replace(self.setup, watch=watch))
            for run in runs:
                with suppress(RunError), allowing(run.allowance):
                    new = attempt(session, run.load()[0], run.label, run.is_extra, run.edge)
                    found[run] = _store(new, self.outputs, self.scratch)
        return found


def record_baseline(
    model: Model,
    entry: Graph,
    outputs: Sequence[str],
    watch: Sequence[str],
    samples: Mapping[str, Feeds],
    options: VerifyOptions,
    scratch: Path,
    with_extras: bool,
) -> Baseline:
    if huge := too_large(value for graph in entry.with_bodies() for value in graph.values()):
        cause = f"{huge.name!r} is {show(huge.shape)}, and a run's tensors are limited to 4 GiB each."
        raise Inconclusive(cause, NO_SAMPLES_CAN_HELP)
    refusals = []
    inner_outputs = _cut_outputs(entry, outputs)
    for runtime in model.runtimes():
        shows = model.shows_inner_tensors(runtime)
        if inner_outputs and not shows:
            continue
        try:
            setup, session = _open(model, entry, Setup(runtime, options.seed, watch if shows else ()), inner_outputs)
        except RunError as error:
            refusals.append(Inconclusive(f"{runtime} cannot load the original: {brief(error)}.", NO_SAMPLES_CAN_HELP))
            continue
        try:
            if samples:
                attempts = _sampled(session, samples, outputs)
            else:
                attempts = InputSearch(model, entry, session, outputs, options).attempts(with_extras)
            runs = [_store(found, outputs, scratch) for found in attempts]
        except Inconclusive as inconclusive:
            refusals.append(inconclusive)
            if isinstance(inconclusive, KernelMissing):
                continue
            break
        return Baseline(model, entry, setup, outputs, runs, scratch, bool(samples))
    # The preferred runtime's reason is the useful one.
    raise refusals[0] if refusals else Inconclusive(model.why_no_runtime(), NO_SAMPLES_CAN_HELP)


def _open(model: Model, entry: Graph, setup: Setup, inner_outputs: Sequence[str]) -> tuple[Setup, Session]:
    """A runtime may refuse a model for no other reason than that its inner tensors are watched."""
    try:
        return setup, model.open(entry, replace(setup, watch=[*setup.watch, *inner_outputs]))
    except RunError:
        if not setup.watch:
            raise
    return _open(model, entry, replace(setup, watch=()), inner_outputs)


def _cut_outputs(entry: Graph, outputs: Iterable[str]) -> list[str]:
    """The outputs that are inner tensors of the original, and become outputs only through `cut_at`."""
    own = {value.name for value in entry.outputs}
    return [name for name in outputs if name not in own]


def _store(found: Attempt, outputs: Sequence[str], scratch: Path) -> Run:
    results = dict(found.results)
    found.results.clear()  # Frees them before the next run's results are computed.
    if found.is_extra:
        inner = [name for name in results if name not in outputs]
        stride = 1 + sum(getattr(results[name], "nbytes", 0) for name in inner) // _INNER_BYTES_OF_AN_EXTRA_RUN
        results = {name: results[name] for name in (*inner[::stride], *outputs)}
    with NamedTemporaryFile(dir=scratch, delete=False) as file:
        pickle.dump((found.feeds, results), file, protocol=pickle.HIGHEST_PROTOCOL)
    return Run(found.label, Path(file.name), found.seconds, found.is_extra, found.edge)


def _sampled(session: Session, samples: Mapping[str, Feeds], outputs: Sequence[str]) -> Iterator[Attempt]:
    is_informative = False
    for name, feeds in samples.items():
        try:
            found = attempt(session, feeds, name)
        except RunError as error:
            if lacks_a_kernel(error):
                raise KernelMissing(error) from error
            raise Inconclusive(f"The original fails on {name}: {brief(error)}.", NEEDS_OTHER_SAMPLES) from error
        except MemoryError as error:
            raise Inconclusive(f"The original runs out of memory on {name}.", NEEDS_MEMORY) from error
        is_informative |= any(has_usable_values(found.results[output]) for output in outputs)
        yield found
    if not is_informative:
        raise Inconclusive("The original's outputs are empty or NaN on the samples.", NEEDS_OTHER_SAMPLES)

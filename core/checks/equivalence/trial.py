"""Runs the nodes of one change before and after it, and checks the results against the rule's bound."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from core.base.sandbox import Allowance, CrashError, HangError, allowing
from core.checks.equivalence.bounds import Excess, excess, lost_terms
from core.checks.equivalence.compare import has_usable_values
from core.checks.equivalence.cutting import CutOut, with_constants
from core.checks.equivalence.inconclusive import brief
from core.checks.equivalence.probes import Probe, Probes, fits
from core.checks.equivalence.sizes import Shapes
from core.graph.accuracy import Bound
from core.graph.model import Feeds, Fragment, Model, RunError
from core.graph.operations import ARITHMETIC
from core.graph.tensor import Array, is_plain
from core.options import VerifyOptions

_ALLOWANCE = Allowance(seconds=30, bytes=1 << 30)
_MOST_PERTURBED_RUNS = 16

_Results = list[Array] | RunError


@dataclass(frozen=True)
class TrialResult:
    fault: str | None = None
    has_equal_bits: bool = True
    probe: Probe | None = None
    """The one that shows the fault."""
    element: int | None = None


class CutOutTrial:
    def __init__(self, model: Model, cut: CutOut, bound: Bound, options: VerifyOptions) -> None:
        self._model, self._cut, self._bound, self._options = model, cut, bound, options
        self._probes = Probes(cut, options.seed)
        self._runtime = ""

    def run(self) -> TrialResult | None:
        """None if what the change replaces does not run by itself."""
        if not self._probes.can_be_made:
            return None
        with suppress(MemoryError), allowing(_ALLOWANCE):
            for runtime in self._model.fragment_runtimes():
                self._runtime = runtime
                for shapes in self._probes.true_shapes():
                    if outcome := self._try_shapes(shapes):
                        return outcome
        return None

    def _try_shapes(self, shapes: Shapes) -> TrialResult | None:
        """Tries the change for one set of input shapes.

        Smaller shapes are quicker, and a long list covers more values. A change need not be right for those shapes, so
        a fault found on them is tried again on the real ones.
        """
        probes = self._probes
        listed = probes.listed(shapes) if self._is_pointwise() else None
        on_list = self._compare([listed], is_true_shape=False) if listed else None
        suspects = []
        if listed and on_list and on_list.element is not None:
            suspects = probes.filled(shapes, listed.feeds, on_list.element)
        is_brief = on_list is not None and not on_list.fault
        small = None if suspects else probes.shrunk(shapes)
        outcome = self._compare(probes.of(small, is_brief), is_true_shape=False) if small else None
        if outcome is None or outcome.fault:
            suspects += probes.filled(shapes, outcome.probe.feeds) if outcome and outcome.probe else []
            # If the real shapes are too large to run, trust the result on the smaller ones.
            outcome = self._compare(suspects + probes.of(shapes, is_brief)) or outcome
        if outcome and on_list and not on_list.has_equal_bits:
            return replace(outcome, has_equal_bits=False)
        return outcome

    def _is_pointwise(self) -> bool:
        nodes = self._cut.before.nodes
        if any(map(self._model.dialect.size_ports, (*nodes, *self._cut.after.nodes))):
            return False  # It has the true shape built in.
        same_shapes = all(value.shape == node.output.shape for node in nodes for value in node.operands[:1])
        is_elementwise = any(map(self._model.dialect.elementwise, nodes))
        is_light = all(value.rank is not None and value.rank <= 1 for value in self._cut.before.constants)
        return len(self._cut.before.outputs) == 1 and (is_elementwise or (same_shapes and is_light))

    def _compare(self, probes: list[Probe], is_true_shape: bool = True) -> TrialResult | None:
        pairs = zip(probes, self._results(self._cut.before, [probe.feeds for probe in probes]), strict=True)
        ran = [(probe, expected) for probe, expected in pairs if isinstance(expected, list)]
        if not any(has_usable_values(expected) for _, expected in ran) or (is_true_shape and not self._fits(*ran[0])):
            return None
        beyond: list[tuple[Probe, int, Excess]] = []
        has_equal_bits = True
        after = self._results(self._cut.after, [probe.feeds for probe, _ in ran])
        for (probe, expected), actual in zip(ran, after, strict=True):
            if isinstance(actual, RunError):
                return TrialResult(f"cannot be computed any more: {brief(actual)}")
            for index, (a, b) in enumerate(zip(expected, actual, strict=True)):
                if not isinstance(a, np.ndarray) or not is_plain(a.dtype):
                    continue
                if not isinstance(b, np.ndarray) or (a.dtype, a.shape) != (b.dtype, b.shape):
                    return TrialResult(f"is {_type_of(b)} instead of {_type_of(a)}")
                if a.tobytes() == b.tobytes():
                    continue
                has_equal_bits = False
                if probe.edge and self._may_lose_a_term(a) and len((lost := lost_terms(a, b)).places):
                    return self._failure(probe, lost)
                beyond.append((probe, index, self._past_the_users_tolerance(excess(a, b, self._bound))))
        beyond = self._unexplained_by_cancellation([entry for entry in beyond if len(entry[2].places)])
        return self._failure(beyond[0][0], beyond[0][2]) if beyond else TrialResult(None, has_equal_bits)

    def _fits(self, probe: Probe, expected: list[Array]) -> bool:
        """Whether the run has the shapes that the model declares. A change may rely on those."""
        sizes: dict[str, int] = {}
        given = [(value, probe.feeds[value.name]) for value in self._cut.inputs]
        given += zip(self._cut.before.outputs, expected, strict=True)
        return all(fits(value, array, sizes) for value, array in given if isinstance(array, np.ndarray))

    def _may_lose_a_term(self, result: Array) -> bool:
        kinds = map(self._model.dialect.elementwise, self._cut.before.nodes)
        is_arithmetic = all(kind and kind.operation in ARITHMETIC for kind in kinds)
        return is_arithmetic and self._bound.of_terms and result.dtype.kind == "f"

    def _past_the_users_tolerance(self, found: Excess) -> Excess:
        rtol, atol = self._options.rtol, self._options.atol
        if not (rtol or atol):
            return found
        magnitude = np.abs(found.expected.astype(float)).max(initial=0, where=np.isfinite(found.expected))
        return found.beyond((atol or 0) + (rtol or 0) * magnitude)

    def _unexplained_by_cancellation(self, beyond: list[tuple[Probe, int, Excess]]) -> list[tuple[Probe, int, Excess]]:
        """Drops the errors that cancellation explains.

        Where terms cancel, the rounding error is relative to the terms and not to the result. Running the original with
        each term perturbed by the rule's bound shows how large that error can be.
        """
        random = np.random.default_rng(self._options.seed)

        def moved(array: Array) -> Array:
            if array.dtype.kind != "f" or not is_plain(array.dtype):
                return array
            share = self._bound.roundings * float(np.finfo(array.dtype).eps)
            shifts = (2 * random.random(array.shape, np.float32) - 1).astype(np.result_type(array, np.float32))
            with np.errstate(over="ignore"):
                return np.asarray(array * (1 + share * shifts), array.dtype)

        for _ in range(_MOST_PERTURBED_RUNS if self._bound.of_terms else 0):
            if not beyond:
                break
            twin = with_constants(self._cut.before, moved, self._model.dialect)
            feeds = [{name: moved(array) for name, array in probe.feeds.items()} for probe, _, _ in beyond]
            beyond = [
                (probe, index, found.unexplained_by(results[index]) if isinstance(results, list) else found)
                for (probe, index, found), results in zip(beyond, self._results(twin, feeds), strict=True)
            ]
            beyond = [entry for entry in beyond if len(entry[2].places)]
        return beyond

    def _failure(self, probe: Probe, found: Excess) -> TrialResult:
        element = int(found.places[np.argmax(found.errors)])
        arrays = list(probe.feeds.values())
        is_list = all(array.shape == found.expected.shape for array in arrays)
        is_filled = arrays and all(array.size and np.all(array == array.flat[0]) for array in arrays)
        inputs = f", for {' and '.join(str(array.flat[0]) for array in arrays)}" if is_filled else ""
        return TrialResult(f"{found}{inputs}", False, probe, element if is_list else None)

    def _results(self, fragment: Fragment, all_feeds: Sequence[Feeds]) -> Iterator[_Results]:
        given = [{value.name: feeds[value.name] for value in fragment.inputs} for feeds in all_feeds]
        failure, session = None, None
        for feeds in given:
            try:
                if failure:
                    raise failure
                if fragment.nodes:
                    session = session or self._model.open_fragment(_computed(fragment), feeds, self._runtime)
                results = {**feeds, **(session.run(feeds) if session else {})}
                yield [v.constant.array() if v.constant else results[v.name] for v in fragment.outputs]
            except RunError as error:
                # Inputs that one run does not take say nothing of the next, unless a new process must be started.
                failure = error if session is None or isinstance(error, CrashError | HangError) else None
                yield error


def _computed(fragment: Fragment) -> Fragment:
    """Without the results that are an input or a constant, which no runtime need compute."""
    return Fragment(fragment.nodes, fragment.inputs, [value for value in fragment.outputs if value.producer])


def _type_of(result: object) -> str:
    return f"{result.dtype}{list(result.shape)}" if isinstance(result, np.ndarray) else "no tensor"

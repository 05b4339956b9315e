"""`batch`: gives a model another batch size, or a dynamic one, and holds the result to the original row by row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice

from core.edits.batch.layout import BATCHES, Layout
from core.edits.batch.mends import NewBatch
from core.edits.batch.probe import Probe, cannot_follow
from core.edits.evidence import Case, Witness
from core.errors import InvalidOptionsError
from core.graph.graph import Value
from core.graph.model import Feeds, Model
from core.graph.proposals import Declined, NeedsOpset
from core.graph.shapes import is_static, show
from core.passes.history import History
from core.passes.steps import SET_BATCH
from core.report.model import Verification
from core.verify.baseline import Baseline
from core.verify.inconclusive import Inconclusive, KernelMissing
from core.verify.values import Values, make_inputs

_DYNAMIC_SIZES_TRIED = (2, 1, 5)
_MOST_DIFFERENT_BATCHES = 6
_TOLERANCES = {False: 1e-3, True: 1e-2}
"""By whether the model computes in float16."""
_NODE_BY_NODE = "Each node that the runtime has was run alone, and follows the new batch."


def batched_inputs(model: Model) -> list[Value]:
    """Those whose first size is that of the first input that has any."""
    optional = model.optional_inputs(model.main)
    inputs = [value for value in model.main.inputs if value.shape and value.name not in optional]
    if not inputs:
        raise InvalidOptionsError("`batch`: no input has a known first dimension. Give one with `input_shapes`.")
    first = [value.shape[0] for value in inputs if value.shape]
    is_dynamic = not isinstance(first[0], int)
    return [
        v for v, dim in zip(inputs, first, strict=True) if dim == first[0] or (is_dynamic and not isinstance(dim, int))
    ]


class Rebatch:
    """For a model whose batch is static."""

    def __init__(self, model: Model, batch: int | str, samples: Mapping[str, Feeds], witness: Witness) -> None:
        self._model, self._batch, self._witness = model, batch, witness
        self._batched = batched_inputs(model)
        self._old = int((self._batched[0].shape or ())[0] or 1)
        self._outputs = [value.name for value in model.main.outputs]
        self._layouts: dict[str, Layout] = {}
        self._baseline: Baseline | Inconclusive
        try:
            self._baseline = witness.record(model, self._outputs, self._alike(samples))
        except Inconclusive as inconclusive:
            if not isinstance(inconclusive, KernelMissing) or not all(is_static(v.shape) for v in model.main.inputs):
                raise InvalidOptionsError(
                    f"`batch` is followed by running the model. {inconclusive.cause} If it is made for a batch other "
                    f"than {self._old}, give that in `input_shapes`. Or else supply `samples`, or use `cut_at`."
                ) from inconclusive
            self._baseline = inconclusive

    def _alike(self, samples: Mapping[str, Feeds]) -> dict[str, Feeds]:
        """Inputs of one shape that differ in just the batched ones."""
        model, names = self._model, [value.name for value in self._batched]
        if not samples:
            first = self._witness.record(model, self._outputs, {}, runs=1).runs[0].load()[0]
            stated = {value: value.shape for value in model.main.inputs if value.name in first}
            for value in stated:
                value.shape = first[value.name].shape
            runs = self._witness.record(model, self._outputs, {}, runs=_MOST_DIFFERENT_BATCHES).runs
            for value, shape in stated.items():
                value.shape = shape
            samples = {run.label: run.load()[0] for run in runs}
        first = next(iter(samples.values()))
        return {
            label: {**first, **{name: feeds[name] for name in names}}
            for label, feeds in samples.items()
            if all(feeds[name].shape == first[name].shape for name in names)
        }

    def apply(self, history: History) -> list[str]:
        """Returns warnings."""
        model = self._model
        runtime, feeds = self._for_the_probe()
        model.restate(self._batched)  # Bodies may state the old batch, and a runtime would hold them to it.
        found = Probe(model, runtime, self._old).follow(feeds, self._batched)
        self._layouts = {v.name: found.layouts[v] for v in (*self._batched, *model.main.outputs) if v in found.layouts}
        new = NewBatch(self._old, self._batch, self._batched[0], model.builder)
        shapes = {value: new.grown(value.shape, axes) for value, axes in found.grown.items() if value.shape}
        for value in self._batched:
            history.note(SET_BATCH, value, f"Changed the input from {show(value.shape)} to {show(shapes[value])}")
            value.shape = shapes[value]
        for node in model.main.ordered():
            results = [value for value in node.outputs if value in shapes]
            try:
                if node in found.reshapes:
                    history.apply(SET_BATCH, node, new.reshaped(node, *found.reshapes[node]))
                elif node in found.mends:
                    history.apply(SET_BATCH, node, new.mended(node, found.mends[node]))
            except Declined as declined:
                raise cannot_follow(node, str(declined)) from declined
            except NeedsOpset as need:
                raise cannot_follow(node, f"its mend needs an `opset` of {need.version}") from need
            for value in results:
                value.shape = shapes[value]
        model.restate([value for value in shapes if value.graph])
        return [
            f"The output {name!r} has its batch in axis {layout.axis}"
            + (f", once in each of {layout.outer} blocks." if layout.outer > 1 else ".")
            for name, layout in self._layouts.items()
            if layout != Layout(0)
        ]

    def _for_the_probe(self) -> tuple[str, list[Feeds]]:
        model, baseline, runtimes = self._model, self._baseline, self._model.fragment_runtimes()
        if isinstance(baseline, Baseline):
            runtime = baseline.setup.runtime if baseline.setup.runtime in runtimes else runtimes[0]
            return runtime, [run.load()[0] for run in islice(cycle(baseline.runs), BATCHES)]
        inputs, seed = model.main.inputs, self._witness.options.seed
        shapes = tuple(shape for value in inputs if is_static(shape := value.shape))
        draws = [make_inputs(inputs, model.input_hint, shapes, Values.SIGNED, seed, run) for run in range(BATCHES)]
        return runtimes[0], [draws[0] | {value.name: draw[value.name] for value in self._batched} for draw in draws]

    def verify(self, edited: Model) -> Verification:
        if isinstance(self._baseline, Inconclusive):
            return Verification(verdict="inconclusive", reason=_NODE_BY_NODE)
        sizes = [self._batch] if isinstance(self._batch, int) else _DYNAMIC_SIZES_TRIED
        is_quantized = any(map(edited.dialect.quantizes, edited.nodes()))
        # Runtimes add up a larger batch in another order.
        is_half = any(value.dtype == "float16" and not value.constant for value in edited.main.values())
        options = self._witness.options
        rtol = options.rtol if options.rtol is not None or is_quantized else _TOLERANCES[is_half]
        witness = replace(self._witness, options=options.model_copy(update={"rtol": rtol}))
        return witness.hold(edited, self._cases(sizes), self._baseline, is_quantized)

    def samples(self) -> dict[str, Feeds]:
        """The inputs that were run, as batches of the new size."""
        size = self._batch if isinstance(self._batch, int) else self._old
        return {case.label: case.feeds for case in self._cases([size])}

    def _cases(self, sizes: Sequence[int]) -> Iterator[Case]:
        if isinstance(self._baseline, Inconclusive):
            return
        runs = self._baseline.runs
        recorded = [{**feeds, **results} for feeds, results in (run.load() for run in runs)]
        rows = {
            name: [row for arrays in recorded for row in layout.rows(arrays[name], self._old)]
            for name, layout in self._layouts.items()
        }
        inputs, start = runs[0].load()[0], 0
        for size in sizes if len(sizes) > 1 else [sizes[0]] * min(len(runs), self._witness.options.runs):
            joined = recorded[0] | {
                name: self._layouts[name].join(list(islice(cycle(own), start, start + size)))
                for name, own in rows.items()
            }
            start += size + 1
            label = f"a batch of {size} from row {start - size}"
            yield Case(label, {n: joined[n] for n in inputs}, {n: joined[n] for n in self._outputs}, runs[0])

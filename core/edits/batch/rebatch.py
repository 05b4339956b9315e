"""`batch`: gives a model another batch size, or a dynamic one."""

from collections.abc import Collection, Mapping

from core.base.errors import InvalidOptionsError
from core.edits.batch.layout import Layout
from core.edits.batch.mends import NewBatch
from core.edits.batch.proof import Proof, cannot_follow
from core.engine.history import History
from core.engine.steps import SET_BATCH
from core.graph.graph import Graph, Value
from core.graph.model import Model
from core.graph.proposals import Declined, NeedsOpset
from core.graph.roles import Role
from core.graph.shapes import public_dims, show


def batched_inputs(model: Model) -> list[Value]:
    """The inputs whose first dimension equals that of the first input with a dimension."""
    optional = model.optional_inputs(model.main)
    inputs = [value for value in model.main.inputs if value.shape and value.name not in optional]
    if not inputs:
        raise InvalidOptionsError("`batch`: no input has a known first dimension. Give one with `input_shapes`.")
    first = [value.shape[0] for value in inputs if value.shape]
    is_dynamic = not isinstance(first[0], int)
    return [
        v for v, dim in zip(inputs, first, strict=True) if dim == first[0] or (is_dynamic and not isinstance(dim, int))
    ]


def measured_sizes(model: Model) -> set[str]:
    """The integer tensors that are computed from a tensor's shape. Folding makes constants of them."""
    found = set[Value]()
    for node in model.main.ordered():
        if model.dialect.has_role(node, Role.READS_SHAPE) or not found.isdisjoint(node.reads()):
            found.update(node.outputs)
    return {value.name for value in found if value.dtype is not None and value.dtype.kind in "iu"}


def check_gives_no_sizes(model: Model, proof: Proof, sizes: Collection[str]) -> None:
    """Refuses an output that is computed from a shape, since it would still give the old batch size."""
    for value in model.main.outputs:
        if value.name in sizes and value not in proof.layouts and not model.dialect.is_quantized(value):
            raise InvalidOptionsError(
                f"`batch`: the output {value.name!r} is computed from a tensor's shape, and might go on giving the old "
                "batch. Name the other outputs in `cut_at`, or export the model with the batch that you need."
            )


def prove_rows_apart(model: Model) -> Proof:
    """For a model whose batch is static. An input that may take an output back as state gets that output's batch."""
    if not model.runtimes():
        raise InvalidOptionsError(f"`batch` is checked by running the model. {model.why_no_runtime()}")
    leading = batched_inputs(model)
    old = int((leading[0].shape or ())[0] or 1)
    layouts, optional = dict.fromkeys(leading, Layout(0)), model.optional_inputs(model.main)
    while True:
        proof = Proof(model.dialect, old, dict(layouts))
        proof.follow(model.main)
        for state in (value for value in model.main.inputs if value is not leading[0]):
            fed_back = [value for value in model.main.outputs if _may_be_fed_back(value, state, proof)]
            found = [proof.layouts.get(value) for value in fed_back]
            if not found or layouts.get(state) in found:
                continue
            if state in layouts or state.name in optional or found[0] is None:
                raise InvalidOptionsError(
                    f"`batch`: the input {state.name!r} and the output {fed_back[0].name!r} have one shape, as a state "
                    "has, and would no longer. Cut that output off with `cut_at`, or export the model with the batch "
                    "that you need."
                )
            layouts[state] = found[0]
            break
        else:
            return proof


def _may_be_fed_back(output: Value, state: Value, proof: Proof) -> bool:
    if not output.shape or not state.shape or output.dtype != state.dtype or output.rank != state.rank:
        return False
    layout = proof.layouts.get(output)
    size = state.shape[layout.axis] if layout else None
    if layout and isinstance(size, int) and size % ((layout.outer or 1) * proof.batch * (layout.inner or 1)):
        return False
    # A state that grows, such as a cache, has dynamic sizes. An unknown size may be any.
    pairs = zip(public_dims(output.shape), state.shape, strict=True)
    return all(given in (taken, None) or not isinstance(taken, int) for given, taken in pairs)


def set_batch(model: Model, proof: Proof, batch: int | str, history: History) -> None:
    new = NewBatch(model, proof.batch, batch, batched_inputs(model)[0])
    shapes = {value: new.grown(value.shape, layout.axis) for value, layout in proof.layouts.items() if value.shape}

    def mend(graph: Graph) -> None:
        for value in filter(shapes.__contains__, graph.inputs):
            if graph is model.main:
                history.note(SET_BATCH, value, f"Changed the input from {show(value.shape)} to {show(shapes[value])}")
            value.shape = shapes[value]
        for node in graph.ordered():
            results = [value for value in node.outputs if value in shapes]
            for body in node.subgraphs:
                mend(body)
            try:
                for planned in proof.mends.get(node, ()):
                    if proposal := new.mended(node, planned):
                        history.apply(SET_BATCH, node, proposal)
            except Declined as declined:
                raise cannot_follow(node, str(declined)) from declined
            except NeedsOpset as need:
                raise cannot_follow(node, f"its mend needs an `opset` of {need.version}") from need
            for value in results:
                value.shape = shapes[value]

    mend(model.main)
    model.restate([value for value in shapes if value.graph is model.main])


def unusual_places(model: Model, layouts: Mapping[Value, Layout]) -> list[str]:
    """Warnings about the inputs and outputs that do not have the batch first."""
    warnings = []
    for role, values in (("input", model.main.inputs), ("output", model.main.outputs)):
        for value in values:
            layout = layouts.get(value)
            if layout is None and role == "output":
                warnings.append(f"The output {value.name!r} is the same for every row, so it gets no batch.")
            elif layout and (layout.axis, layout.outer) != (0, 1):
                blocks = "" if layout.outer == 1 else f", once in each of {layout.outer or 'its'} blocks"
                warnings.append(f"The {role} {value.name!r} has its batch in axis {layout.axis}{blocks}.")
    return warnings

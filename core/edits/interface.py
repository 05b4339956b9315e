"""Finds the inputs and tensors that options name, and the shapes that `input_shapes` and `dims` give."""

from collections.abc import Iterable, Sequence

from core.base.errors import InvalidOptionsError, unknown_name
from core.base.files import ModelFiles
from core.base.stages import Stages
from core.engine.driver import Driver
from core.engine.steps import FREEZE_WEIGHTS, STRIP_METADATA
from core.formats.detect import read_and_infer
from core.graph.editor import matches
from core.graph.graph import Graph, Node, Value
from core.graph.model import Model
from core.graph.operands import check_broadcasts
from core.graph.operations import Operation
from core.graph.shapes import Dim, Shape, is_static, public_dims, show
from core.options import THE_ONLY_INPUT, Options


def inputs_called(model: Model, name: str) -> list[Value]:
    """The inputs that have this name or alias. Each signature may have one."""
    inputs = [value for graph in model.entries() for value in graph.inputs]
    if name == THE_ONLY_INPUT:
        needed = [v for graph in model.entries() for v in graph.inputs if v.name not in model.optional_inputs(graph)]
        return needed if len(needed) == 1 else []
    return [value for value in inputs if value.name == name] or [v for v in inputs if name in model.aliases(v)]


def named_inputs(model: Model, name: str, option: str) -> list[Value]:
    if found := inputs_called(model, name):
        return found
    inputs = [value for graph in model.entries() for value in graph.inputs]
    if name == THE_ONLY_INPUT:
        listed = ", ".join(repr(value.name) for value in inputs)
        raise InvalidOptionsError(f"`{option}` names no input, and the model has {len(inputs)}: {listed}.")
    names = dict.fromkeys(other for value in inputs for other in (value.name, *model.aliases(value)))
    raise InvalidOptionsError(f"`{option}`: {unknown_name('input', name, names)}")


def dimension_names(model: Model) -> list[str]:
    dims = (dim for graph in model.entries() for value in graph.inputs for dim in public_dims(value.shape or ()))
    return list(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))


def pinned_shapes(model: Model, options: Options) -> dict[Value, Shape]:
    """The inputs whose shapes change. Pinning one input pins its named dimensions in the others too."""
    names = dimension_names(model) + [dim for shape in options.input_shapes.values() for dim in shape]
    for name in options.dims:
        if name not in names:
            known = (dim for dim in names if isinstance(dim, str))
            raise InvalidOptionsError(f"`dims`: {unknown_name('dimension', name, known)}")
    sizes, shapes = dict(options.dims), dict[Value, Shape]()
    for name, given in options.input_shapes.items():
        for value in named_inputs(model, name, "input_shapes"):
            shape = _fitted(value, [options.dims.get(d, d) if isinstance(d, str) else d for d in given], sizes)
            if shapes.setdefault(value, shape) != shape:
                raise InvalidOptionsError(f"`input_shapes` gives {value.name!r} two shapes, under two of its names.")
    pinned: dict[Value, Shape] = {}
    for value in (value for graph in model.entries() for value in graph.inputs):
        if (held := shapes.get(value, value.shape)) is not None:
            pinned[value] = tuple(sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in held)
    return {value: shape for value, shape in pinned.items() if shape != value.shape}


def _fitted(value: Value, given: Sequence[int | str], sizes: dict[str, int]) -> Shape:
    """-1 or a name leaves a dimension as it is. Notes in `sizes` what the named ones are pinned to."""
    wanted: list[Dim] = [size if isinstance(size, int) and size > 0 else None for size in given]
    if value.shape is None:
        return tuple(wanted)
    pairs = list(zip(public_dims(value.shape), wanted, strict=False))
    misfits = [axis for axis, (dim, size) in enumerate(pairs) if isinstance(dim, int) and dim != size]
    if len(given) != len(value.shape) or misfits:
        is_batch = misfits == [0] and len(given) == len(value.shape)
        raise InvalidOptionsError(
            f"`input_shapes` gives {value.name!r} the shape {list(given)}, and the model takes {show(value.shape)}. "
            f"Only dynamic dimensions can be pinned.{' To change the batch, set `batch`.' if is_batch else ''}"
        )
    for dim, size in pairs:
        if isinstance(dim, str) and isinstance(size, int) and sizes.setdefault(dim, size) != size:
            raise InvalidOptionsError(f"The dimension {dim!r} is pinned to both {sizes[dim]} and {size}.")
    return tuple(dim if size is None else size for dim, size in zip(value.shape, wanted, strict=True))


def check_indices_fit(model: Model) -> None:
    """Refuses pinned shapes under which indices computed from one input fall outside a tensor sized by another."""
    for node in model.main.nodes:
        if model.dialect.operation(node) is not Operation.GATHER or not is_static(shape := node.operands[0].shape):
            continue
        if (picked := model.dialect.gathered(node)) is None or not picked.indices.size:
            continue
        highest = picked.indices.reshape(-1, picked.indices.shape[-1]).max(0)
        for axis, (index, size) in enumerate(zip(highest, shape[picked.axis :], strict=False), picked.axis):
            if index >= size:
                source = next(iter(inputs_before([node.operands[0]])), node.operands[0])
                raise InvalidOptionsError(
                    f"The pinned shapes contradict each other: {node.op} {node.name!r} needs at least {index + 1} "
                    f"elements along axis {axis} of what it takes from {source.name!r}, and that has {size}."
                )


def inputs_before(values: Iterable[Value]) -> list[Value]:
    """The graph inputs that these are computed from."""
    found = list(dict.fromkeys(values))
    seen = set(found)
    for value in found:  # The list grows during the loop.
        earlier = (
            [other for other in dict.fromkeys(value.producer.reads()) if other not in seen] if value.producer else []
        )
        seen.update(earlier)
        found += earlier
    return [value for value in found if value.graph and value.producer is None and value in value.graph.inputs]


def computed_values(model: Model, names: Iterable[str], option: str) -> list[Value]:
    """Of the main graph. A name may be a glob, or a node's, which stands for its outputs."""
    if not names:
        return []
    by_node = {node.name: node.outputs for node in model.main.nodes}
    values = [value for node in model.main.ordered() for value in node.outputs if value.name]
    by_value = {name: [value] for value in values for name in model.aliases(value)} | {v.name: [v] for v in values}
    found: list[Value] = []
    for name in names:
        named = by_value.get(name) or by_node.get(name) or _matching(by_value, name) or _matching(by_node, name)
        if not named:
            elsewhere = _why_out_of_reach(model, name)
            unknown = elsewhere or unknown_name("computed tensor of the main graph", name, by_node | by_value)
            raise InvalidOptionsError(f"`{option}`: {unknown}")
        found += named
    return list(dict.fromkeys(value for value in found if value.name))


def cut_values(model: Model, names: list[str]) -> list[Value]:
    values = computed_values(model, names, "cut_at")
    check_typed([value for value in values if value.dtype is None], "cut_at", "output")
    return values


def check_typed(untyped: Sequence[Value], option: str, role: str) -> None:
    if untyped:
        raise InvalidOptionsError(
            f"`{option}`: the type of {untyped[0].name!r} is not known, so it cannot be an {role}. "
            "Give it with `tensor_types`, in the form float32[1,4]."
        )


def _matching(named: dict[str, list[Value]], glob: str) -> list[Value]:
    return [value for name, values in named.items() if matches(name, glob) for value in values]


def _why_out_of_reach(model: Model, name: str) -> str | None:
    for graph in model.graphs():
        if graph is model.main or not any(value.name == name for value in graph.values()):
            continue
        if graph in model.entries():
            return f"{name!r} is in {graph.name!r}. Only the first signature can be cut."
        branching = _outermost_owner(graph, model)
        if branching is None or branching.op.lower() != "if" or not branching.operands:
            return f"{name!r} is in the body {graph.name!r}. Only the main graph can be cut."
        deciding = " and ".join(repr(value.name) for value in inputs_before(branching.operands[:1]))
        remedy = f"Fix {deciding} with `input_values`" if deciding else "Run the pass `fold` first"
        return f"{name!r} is in a branch of {branching.op} {branching.name!r}. {remedy}, so that it is inlined."
    return None


def _outermost_owner(body: Graph, model: Model) -> Node | None:
    owner = body.parent or next((node for node in model.main.nodes if body in model.dialect.callees(node)), None)
    while owner and owner.graph and owner.graph.parent:
        owner = owner.graph.parent
    return owner


def reference(files: ModelFiles, options: Options) -> Model:
    """The original, to be run on inputs of the pinned shapes."""
    model = read_and_infer(files, Stages())
    for value, shape in pinned_shapes(model, options).items():
        value.shape = shape
    return model


def reshape_interface(model: Model, options: Options, driver: Driver) -> None:
    """Cuts and pins. The cut comes first, so that nothing beyond it has to fit the pinned shapes."""
    shapes = pinned_shapes(model, options)
    if (shapes or options.cut_at) and (compiler := model.compiled_by()):
        raise InvalidOptionsError(
            f"{compiler} has compiled this file, and pinning or cutting it would lose its memory plan. "
            f"Give the model that went into {compiler}."
        )
    named = set(options.passes or ()) - set(options.skip)
    if FREEZE_WEIGHTS in named:
        driver.history.freeze_weights()
    if STRIP_METADATA in named and not model.compiled_by():
        driver.history.strip_metadata()
    if options.cut_at:
        driver.history.cut(cut_values(model, options.cut_at))
    if shapes := {value: shape for value, shape in shapes.items() if value.graph}:
        batches = [new[0] for v, new in shapes.items() if v.shape and v.shape[0] != new[0] and new[0] != 1]
        try:
            driver.history.pin(shapes)
        except InvalidOptionsError as error:
            if batches and "reshape" in str(error).lower():
                hint = f"If the exporter has baked another batch into it, set `batch` to {batches[0]} instead."
                raise InvalidOptionsError(f"{str(error).rstrip('.')}. {hint}") from error
            raise
        check_broadcasts(model)

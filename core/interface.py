"""The options that change what a model takes and gives: `input_shapes`, `dims` and `cut_at`."""

from core.errors import InvalidOptionsError, unknown_name
from core.graph.graph import Value
from core.graph.model import Model
from core.graph.shapes import Shape, public_dims, show
from core.options import Options


def pinned_shapes(model: Model, options: Options) -> dict[Value, Shape]:
    """The inputs whose shapes change. Pinning one input pins its named dimensions in the others too."""
    inputs = [value for graph in model.entries() for value in graph.inputs]
    names = {dim: None for value in inputs for dim in public_dims(value.shape or ()) if isinstance(dim, str)}
    for name in options.dims:
        if name not in names:
            raise InvalidOptionsError(f"`dims`: {unknown_name('dimension', name, names)}")
    sizes, shapes = dict(options.dims), {}
    for name, shape in options.input_shapes.items():
        matching = [value for value in inputs if value.name == name]
        if not matching:
            raise InvalidOptionsError(f"`input_shapes`: {unknown_name('input', name, (v.name for v in inputs))}")
        for value in matching:
            _check_fit(value, shape, sizes)
            shapes[value] = tuple(shape)
    pinned: dict[Value, Shape] = {}
    for value in inputs:
        if value in shapes or value.shape is not None:
            named = tuple(sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in value.shape or ())
            pinned[value] = shapes.get(value, named)
    return {value: shape for value, shape in pinned.items() if shape != value.shape}


def _check_fit(value: Value, shape: list[int], sizes: dict[str, int]) -> None:
    if value.shape is None:
        return
    pairs = list(zip(public_dims(value.shape), shape, strict=False))
    if len(shape) != len(value.shape) or any(isinstance(dim, int) and dim != size for dim, size in pairs):
        raise InvalidOptionsError(
            f"`input_shapes` gives {value.name!r} the shape {shape}, and the model takes {show(value.shape)}. "
            "Only dynamic dimensions can be pinned."
        )
    for dim, size in pairs:
        if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
            raise InvalidOptionsError(f"The dimension {dim!r} is pinned to both {sizes[dim]} and {size}.")


def cut_values(model: Model, names: list[str]) -> list[Value]:
    """A node's name stands for its outputs."""
    computed = {node.name: node.outputs for node in model.main.nodes}
    computed |= {value.name: [value] for node in model.main.nodes for value in node.outputs if value.name}
    for name in names:
        if name not in computed:
            for graph in model.entries()[1:]:
                if any(value.name == name for value in graph.values()):
                    raise InvalidOptionsError(
                        f"`cut_at`: {name!r} is in {graph.name!r}. Only the first signature can be cut."
                    )
            raise InvalidOptionsError(f"`cut_at`: {unknown_name('computed tensor of the main graph', name, computed)}")
    values = list(dict.fromkeys(value for name in names for value in computed[name] if value.name))
    if untyped := [value.name for value in values if value.dtype is None]:
        raise InvalidOptionsError(f"`cut_at`: the type of {untyped[0]!r} is not known, so it cannot be an output.")
    return values

"""`input_values` and `tensor_types`: what the user knows of a model, and the file does not say."""

import numpy as np

from core.base.errors import InvalidOptionsError
from core.edits.interface import computed_values, named_inputs
from core.graph.graph import Value
from core.graph.model import Model
from core.graph.shapes import is_static, show
from core.graph.tensor import Array, is_plain
from core.options import InputValue, Options, parse_tensor_type


def fixed_inputs(model: Model, options: Options) -> dict[Value, Array]:
    """A single number fills its input."""
    fixed = {}
    for name, given in options.input_values.items():
        for value in named_inputs(model, name, "input_values"):
            if value.is_output:
                raise InvalidOptionsError(f"`input_values`: {value.name!r} is also an output, and must stay an input.")
            fixed[value] = _in_shape(_in_type(given, value), value, options)
    return fixed


def _in_type(given: InputValue, value: Value) -> Array:
    if value.dtype is None or not is_plain(value.dtype):
        raise InvalidOptionsError(f"`input_values`: {value.name!r} is no tensor of numbers or booleans.")
    try:
        with np.errstate(over="raise", invalid="raise"):
            array = np.array(given, value.dtype)
        is_kept = value.dtype.kind == "f" or np.array_equal(array, np.array(given))
    except (ValueError, TypeError, ArithmeticError):
        is_kept = False
    if not is_kept:
        raise InvalidOptionsError(f"`input_values`: {value.name!r} is {value.dtype}, which cannot hold {given}.")
    return array


def _in_shape(array: Array, value: Value, options: Options) -> Array:
    if value.shape is None:
        return array
    pinned = options.input_shapes.get(value.name) or value.shape
    shape = tuple(options.dims.get(dim, dim) if isinstance(dim, str) else None if dim == -1 else dim for dim in pinned)
    if array.ndim == 0 and is_static(shape):
        return np.full(shape, array)
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(isinstance(dim, int) and dim != size for dim, size in sizes):
        remedy = "Pin it with `input_shapes`, or give" if array.ndim == 0 else "Give"
        raise InvalidOptionsError(
            f"`input_values`: {value.name!r} is {show(shape)}, and the value is {show(array.shape)}. "
            f"{remedy} all its elements as nested lists."
        )
    return array


def stated_types(model: Model, options: Options) -> list[Value]:
    """Gives the values their types, where that contradicts nothing that is known."""
    stated = []
    for name, text in options.tensor_types.items():
        dtype, shape = parse_tensor_type(text)
        for value in computed_values(model, [name], "tensor_types"):
            known = shape if value.shape is None else value.shape
            sizes = list(zip(known or (), shape or (), strict=False))
            clashes = any(isinstance(old, int) and isinstance(new, int) and old != new for old, new in sizes)
            if (
                clashes
                or (value.dtype is not None and value.dtype != dtype)
                or (shape is not None and len(known or ()) != len(shape))
            ):
                raise InvalidOptionsError(
                    f"`tensor_types` gives {value.name!r} the type {text}, and it is {value.dtype} {show(value.shape)}."
                )
            value.dtype = dtype
            if shape is not None:
                value.shape = tuple(old if isinstance(old, int) or new is None else new for old, new in sizes)
            stated.append(value)
    return stated

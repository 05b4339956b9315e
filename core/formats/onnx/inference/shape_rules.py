"""Output shapes of the ops for which ONNX's own inference is wrong, or loses the relation between dynamic sizes.

A rule returns the first output's shape, or None to have ONNX say the rank. What it claims must hold at every size
on which the node runs, 0 and 1 included, both by the specification and in onnxruntime.
"""

import math
from collections.abc import Callable, Sequence

from core.formats.onnx.inference.reshape_rule import reshaped
from core.formats.onnx.inference.symbols import Symbols
from core.formats.onnx.inference.window_rules import POOLS, WEIGHTS_PORTS, convolved, deconvolved, pooled, resized
from core.formats.onnx.ops import ELEMENTWISE
from core.graph.contents import dims_in, ints_given, ints_in
from core.graph.graph import Node
from core.graph.shapes import NUMPY, Dim, Shape, align, is_static

ShapeRule = Callable[[Node, Symbols], Shape | None]
SHAPE_RULES: dict[str, ShapeRule] = {
    **dict.fromkeys(WEIGHTS_PORTS, convolved),
    **dict.fromkeys(POOLS, pooled),
    "ConvTranspose": deconvolved,
    "Resize": resized,
    "Upsample": resized,
}

TO_THE_END = 2**31 - 1
"""Exporters write a Slice's open end as the largest int32 or int64."""


class ShapeConflictError(ValueError):
    pass


def _must_be_equal(what: str, *sizes: Dim) -> None:
    if len(fixed := {size for size in sizes if isinstance(size, int)}) > 1:
        raise ShapeConflictError(f"{what} would be both {min(fixed)} and {max(fixed)}")


def _shape_of(*ops: str) -> Callable[[ShapeRule], ShapeRule]:
    def register(shape_rule: ShapeRule) -> ShapeRule:
        SHAPE_RULES.update(dict.fromkeys(ops, shape_rule))
        return shape_rule

    return register


def _first(node: Node) -> Shape | None:
    return node.operands[0].shape


def _stretch(shapes: list[Shape | None], symbols: Symbols) -> Shape | None:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    if len(set(known) - {()}) == 1 and None not in (shape := max(known, key=len)):
        return shape
    return tuple(symbols.broadcast(dims) for dims in zip(*align(known, NUMPY), strict=True))


@_shape_of(*ELEMENTWISE)
def _elementwise(node: Node, symbols: Symbols) -> Shape | None:
    if node.attrs.get("broadcast"):
        return _first(node)
    return _stretch([value.shape for value in node.operands], symbols)


@_shape_of("STFT")
def _stft(node: Node, symbols: Symbols) -> Shape | None:
    signal, window, step = _first(node), node.input(2), ints_in(node.input(1))
    length = window.shape if window else ints_in(node.input(3))
    if not signal or len(signal) < 2 or not step or not is_static(length) or len(length) != 1:
        return None
    if not isinstance(samples := signal[1], int) or step[0] < 1 or not 0 < length[0] <= samples:
        return None
    bins = length[0] // 2 + 1 if node.attrs.get("onesided", 1) else length[0]
    return signal[0], (samples - length[0]) // step[0] + 1, bins, 2


@_shape_of("Expand")
def _expand(node: Node, symbols: Symbols) -> Shape | None:
    target = dims_in(node.inputs[1])
    if target is None or any(isinstance(dim, int) and dim < 0 for dim in target):
        return None
    return _stretch([_first(node), tuple(target)], symbols)


@_shape_of("ConstantOfShape")
def _constant_of_shape(node: Node, symbols: Symbols) -> Shape | None:
    dims = dims_in(node.inputs[0])
    return None if dims is None else tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in dims)


@_shape_of("Reshape")
def _reshape(node: Node, symbols: Symbols) -> Shape | None:
    shape, dims = _first(node), reshaped(node, symbols)
    if is_static(shape) and is_static(dims):
        _must_be_equal("the number of elements", math.prod(shape), math.prod(dims))
    return dims


@_shape_of("Flatten")
def _flatten(node: Node, symbols: Symbols) -> Shape | None:
    shape, axis = _first(node), node.attrs.get("axis", 1)
    return (None, None) if shape is None else (symbols.product(shape[:axis]), symbols.product(shape[axis:]))


@_shape_of("Unsqueeze")
def _unsqueeze(node: Node, symbols: Symbols) -> Shape | None:
    shape, axes = _first(node), node.attrs.get("axes") or dims_in(node.input(1))
    if shape is None or axes is None:
        return None
    rank = len(shape) + len(axes)
    if not is_static(axes):
        return (None,) * rank
    dims = list(shape)
    for axis in sorted(range(rank)[axis] for axis in axes):
        dims.insert(axis, 1)
    return tuple(dims)


@_shape_of("Squeeze")
def _squeeze(node: Node, symbols: Symbols) -> Shape | None:
    shape, axes = _first(node), node.attrs.get("axes") or dims_in(node.input(1))
    if shape is not None and node.input(1) is None and "axes" not in node.attrs and is_static(shape):
        return tuple(dim for dim in shape if dim != 1)
    if shape is None or not axes:
        return None  # With an empty list, onnxruntime drops every 1, and ONNX none.
    if not is_static(axes):
        return (None,) * (len(shape) - len(axes))
    gone = {range(len(shape))[axis] for axis in axes}
    return tuple(dim for axis, dim in enumerate(shape) if axis not in gone)


@_shape_of("Concat")
def _concat(node: Node, symbols: Symbols) -> Shape | None:
    shapes = [value.shape for value in node.operands if value.shape is not None]
    if not shapes:
        return None
    dims = [min(column, key=lambda dim: not isinstance(dim, int)) for column in zip(*shapes, strict=True)]
    axis = node.attrs.get("axis", 1)
    for other, column in enumerate(zip(*shapes, strict=True)):
        if other != axis % len(dims) and all(0 not in shape for shape in shapes):
            _must_be_equal(f"dimension {other}", *column)
        elif len(set(column)) > 1:
            dims[other] = None  # onnxruntime lets an empty operand have any shape.
    dims[axis] = symbols.total(shape[axis] for shape in shapes) if len(shapes) == len(node.operands) else None
    return tuple(dims)


def slice_arguments(node: Node) -> list[tuple[Dim, Dim, Dim, Dim]] | None:
    """The axis, start, end and step of each cut, as far as they are known."""
    if "starts" in node.attrs:
        starts, ends, axes, steps = node.attrs["starts"], node.attrs["ends"], node.attrs.get("axes"), None
    else:
        starts, ends, axes, steps = (dims_in(node.input(port)) for port in range(1, 5))
    count = next((len(given) for given in (starts, ends, axes, steps) if isinstance(given, list)), None)
    if count is None or not all(isinstance(given, list | None) for given in (starts, ends, axes)):
        return None
    unknown: list[Dim] = [None] * count
    axes = axes or (unknown if node.input(3) else range(count))
    strides: Sequence[Dim] = steps or (unknown if node.input(4) else [1] * count)
    return list(zip(axes, starts or unknown, ends or unknown, strides, strict=True))


def slice_range(size: int, start: int, end: int, step: int) -> range | None:
    if step < 0 and end >= TO_THE_END:
        return None  # onnxruntime runs backward to the first element, and the specification gives nothing.
    # ONNX clamps a backward slice's start to the first element, where Python would give nothing.
    return range(size)[max(start, -size) if step < 0 else start : end : step]


@_shape_of("Slice")
def _slice(node: Node, symbols: Symbols) -> Shape | None:
    shape, cuts = _first(node), slice_arguments(node)
    if shape is None:
        return None
    if cuts is None:
        return (None,) * len(shape)
    dims = list(shape)
    for axis, start, end, step in cuts:
        if not isinstance(axis, int):
            return (None,) * len(shape)
        dims[axis] = _slice_length(dims[axis], start, end, step, symbols)
    return tuple(dims)


def _slice_length(size: Dim, start: Dim, end: Dim, step: Dim, symbols: Symbols) -> Dim:
    if is_static(numbers := (size, start, end, step)):
        taken = slice_range(*numbers)
        return None if taken is None else len(taken)
    if (start, step) == (-1, -1) and isinstance(end, int) and end <= -TO_THE_END:
        return size

    def inside(index: Dim) -> Dim:
        if isinstance(index, int) and index >= TO_THE_END:
            return size
        if isinstance(index, int) and index < 0:
            index = symbols.add(size, index)
        fits = symbols.at_least(index, 0) and (index == 0 or symbols.at_least(symbols.subtract(size, index), 0))
        return index if fits else None

    if step == 1:
        first = inside(start)
        length = symbols.subtract(inside(end), first)
        if (first == 0 and length is not None) or symbols.at_least(length, 0):
            return length
    return symbols.opaque("slice", size, start, end, step)


@_shape_of("Pad")
def _pad(node: Node, symbols: Symbols) -> Shape | None:
    shape = _first(node)
    if shape is None:
        return None
    pads = node.attrs.get("pads") or node.attrs.get("paddings") or dims_in(node.input(1))
    axes = ints_given(node, "axes", 3)
    if pads is None or axes is None:
        return (None,) * len(shape)
    dims, half = list(shape), len(pads) // 2
    for axis, before, after in zip(axes or range(len(shape)), pads[:half], pads[half:], strict=True):
        dims[axis] = symbols.total((dims[axis], before, after))
    return tuple(dims)


@_shape_of("Tile")
def _tile(node: Node, symbols: Symbols) -> Shape | None:
    shape, repeats = _first(node), dims_in(node.inputs[1])
    if shape is None or repeats is None or len(node.inputs) != 2:
        return None
    return tuple(symbols.multiply(dim, times) for dim, times in zip(shape, repeats, strict=True))


@_shape_of("Range")
def _range(node: Node, symbols: Symbols) -> Shape | None:
    start, limit, delta = ((dims_in(value) or [None])[0] for value in node.inputs)
    if is_static(numbers := (start, limit, delta)):
        return (len(range(*numbers)),)
    length = symbols.subtract(limit, start)
    return (length if delta == 1 and symbols.at_least(length, 0) else _float_range_length(node),)


def _float_range_length(node: Node) -> int | None:
    """Only if it comes to the same in the operands' own precision as in a higher one."""
    if len(bounds := [value.constant.array().reshape(())[()] for value in node.operands if value.constant]) != 3:
        return None
    start, limit, delta = bounds
    if not delta or not all(abs(bound) < 1e4 * abs(float(delta)) for bound in map(float, bounds)):
        return None
    spans = (limit - start, float(limit) - float(start))
    lengths = {max(math.ceil(steps), 0) for span in spans for steps in (span / delta, float(span) / float(delta))}
    return lengths.pop() if len(lengths) == 1 else None


@_shape_of("MatMul")
def _matmul(node: Node, symbols: Symbols) -> Shape | None:
    a, b = (value.shape for value in node.operands)
    if not a or not b:
        return None
    _must_be_equal("the inner dimension", a[-1], b[-2:][0])
    batch = _stretch([a[:-2], b[:-2]], symbols)
    return None if batch is None else (*batch, *a[-2:-1], *b[1:][-1:])


@_shape_of("Einsum")
def _einsum(node: Node, symbols: Symbols) -> Shape | None:
    """Sizes under one letter broadcast, and so do those under the ellipsis."""
    terms, arrow, result = node.attrs["equation"].decode().replace(" ", "").replace("...", ".").partition("->")
    lettered: dict[str, list[Dim]] = {}
    batches: list[Shape | None] = [()]
    for term, value in zip(terms.split(","), node.operands, strict=True):
        if value.shape is None:
            return None
        head, dots, tail = term.partition(".")
        end = len(value.shape) - len(tail)
        batches += [value.shape[len(head) : end]] if dots else []
        for letter, dim in zip(head + tail, value.shape[: len(head)] + value.shape[end:], strict=True):
            lettered.setdefault(letter, []).append(dim)
    if not arrow:
        result = "." + "".join(sorted(letter for letter, dims in lettered.items() if len(dims) == 1))
    batch = _stretch(batches, symbols) or ()
    return tuple(
        dim for letter in result for dim in (batch if letter == "." else [symbols.broadcast(lettered[letter])])
    )


def rank_alone(node: Node) -> int | None:
    """The outputs' rank, for a node whose sizes nobody could work out."""
    shape = node.operands[0].shape if node.operands else None
    if node.op in _FIXED_RANKS:
        return _FIXED_RANKS[node.op]
    if shape is None:
        return None
    if node.op.startswith("Reduce"):
        axes = node.attrs.get("axes") or dims_in(node.input(1))
        return len(shape) if node.attrs.get("keepdims", 1) else len(shape) - len(axes) if axes else None
    return len(shape) if node.op in _KEEPS_RANK else None


_FIXED_RANKS = {"Size": 0, "Range": 1, "Shape": 1, "NonZero": 2, "Gemm": 2, "MelWeightMatrix": 2, "STFT": 4}
_FIXED_RANKS |= dict.fromkeys(("HannWindow", "HammingWindow", "BlackmanWindow"), 1)
_KEEPS_RANK = frozenset(
    ("Resize", "Upsample", "Tile", "Split", "TopK", "Conv", "ConvTranspose", "MaxUnpool", "DFT", "CenterCropPad")
)

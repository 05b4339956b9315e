"""Output shapes of the ops for which ONNX's own inference loses the rank, or the relation between dynamic sizes.

A rule returns the first output's shape, or None to leave the node to ONNX.
"""

from collections.abc import Callable, Sequence

from core.formats.onnx.inference.symbols import Symbols
from core.formats.onnx.ops import ELEMENTWISE
from core.graph.contents import dims_in, ints_given
from core.graph.graph import Node
from core.graph.shapes import NUMPY, Dim, Shape, align, is_static

ShapeRule = Callable[[Node, Symbols], Shape | None]
SHAPE_RULES: dict[str, ShapeRule] = {}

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


def _sizes(dims: list[Dim], symbols: Symbols) -> Shape:
    return tuple(dim if symbols.at_least(dim, 0, unless_empty=True) else None for dim in dims)


def _stretch(shapes: list[Shape | None], symbols: Symbols) -> Shape | None:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    return tuple(symbols.broadcast(dims) for dims in zip(*align(known, NUMPY), strict=True))


@_shape_of(*ELEMENTWISE)
def _elementwise(node: Node, symbols: Symbols) -> Shape | None:
    if node.attrs.get("broadcast") or (node.op == "PRelu" and not _dynamic_slope(node)):
        return _first(node)
    return _stretch([value.shape for value in node.operands], symbols)


def _dynamic_slope(node: Node) -> bool:
    """Stretching such a slope gives its sizes new names, and the output must go by the same ones."""
    return not is_static(node.operands[1].shape or ())


@_shape_of("Expand")
def _expand(node: Node, symbols: Symbols) -> Shape | None:
    target = dims_in(node.inputs[1])
    return None if target is None else _stretch([_first(node), tuple(target)], symbols)


@_shape_of("ConstantOfShape")
def _constant_of_shape(node: Node, symbols: Symbols) -> Shape | None:
    dims = dims_in(node.inputs[0])
    return None if dims is None else tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in dims)


@_shape_of("Reshape")
def _reshape(node: Node, symbols: Symbols) -> Shape | None:
    target, shape = node.attrs.get("shape") or dims_in(node.input(1)), _first(node)
    if target is None:
        return None
    dims = list(_sizes(target, symbols))
    for axis, dim in enumerate(target):
        if dim == 0 and not node.attrs.get("allowzero"):
            dims[axis] = None if shape is None else shape[axis]
    if shape is not None and dims.count(None) == 1:
        others = symbols.product(dim for dim in dims if dim is not None)
        dims[dims.index(None)] = symbols.divide(symbols.product(shape), others)
    if shape is not None and is_static(shape) and is_static(dims):
        _must_be_equal("the number of elements", symbols.product(shape), symbols.product(dims))
    return tuple(dims)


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
    if shape is None or not axes:
        return None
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


def slice_range(size: int, start: int, end: int, step: int) -> range:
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
        return len(slice_range(*numbers))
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
    return (length,) if delta == 1 and symbols.at_least(length, 0) else None


@_shape_of("Conv", "MaxPool", "AveragePool", "LpPool")
def _sliding_window(node: Node, symbols: Symbols) -> Shape | None:
    shape = _first(node)
    weights = node.operands[1].shape if node.op == "Conv" else None
    kernel = node.attrs.get("kernel_shape") or (weights and weights[2:])
    if not kernel or not is_static(kernel):
        return None
    count = len(kernel)
    shape = shape or (None,) * (count + 2)
    pads = node.attrs.get("pads", [0] * 2 * count)
    strides, dilations = (node.attrs.get(name, [1] * count) for name in ("strides", "dilations"))
    dims = [shape[0], (weights and weights[0]) if node.op == "Conv" else shape[1]]
    for axis, (size, width, stride, dilation) in enumerate(zip(shape[2:], kernel, strides, dilations, strict=True)):
        reach = (width - 1) * dilation + 1
        if node.attrs.get("auto_pad", b"").startswith(b"SAME"):
            dims.append(symbols.divide(symbols.add(size, stride - 1), stride))
            continue
        room = symbols.add(size, pads[axis] + pads[axis + count] - reach)
        rounding = stride - 1 if node.attrs.get("ceil_mode") else 0
        length = symbols.divide(symbols.add(room, rounding + stride), stride)
        # Runtimes disagree on a last window that starts in the padding, and on one larger than the input.
        if (
            rounding
            and isinstance(length, int)
            and isinstance(size, int)
            and (length - 1) * stride >= size + pads[axis]
        ):
            length = None
        dims.append(None if isinstance(room, int) and room < 0 else length)
    return tuple(dims)  # type: ignore[arg-type]


@_shape_of("Resize")
def _resize(node: Node, symbols: Symbols) -> Shape | None:
    shape, sizes = _first(node), dims_in(node.input(3))
    if "axes" in node.attrs or node.attrs.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        return None
    if sizes:
        return tuple(sizes)
    scales = node.input(1 if len(node.inputs) == 2 else 2)
    cropped = node.attrs.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
    if shape is None or is_static(shape) or cropped or scales is None or scales.constant is None:
        return None
    return tuple(
        symbols.multiply(dim, int(scale)) if scale.is_integer() else symbols.opaque("resize", dim, scale)
        for dim, scale in zip(shape, scales.constant.array().tolist(), strict=True)
    )


@_shape_of("MatMul")
def _matmul(node: Node, symbols: Symbols) -> Shape | None:
    a, b = (value.shape for value in node.operands)
    if a is None or b is None or min(len(a), len(b)) < 2:
        return None
    _must_be_equal("the inner dimension", a[-1], b[-2])
    batch = _stretch([a[:-2], b[:-2]], symbols)
    return None if batch is None else (*batch, a[-2], b[-1])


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

"""The shape that a Reshape gives. A size in its target means something else when it comes to 0 or -1."""

from collections import Counter
from itertools import combinations

from core.formats.onnx.inference.symbols import Symbols
from core.graph.contents import dims_in
from core.graph.graph import Node
from core.graph.shapes import Dim, Shape, is_static

_MOST_SIZES_TRIED = 6


def target_of(node: Node) -> list[Dim] | None:
    target: list[Dim] | None = node.attrs.get("shape") or dims_in(node.input(1))
    return target


def open_axis(node: Node) -> int | None:
    """Where the target has a -1 that makes the node fail beside a 0. With `allowzero`, onnxruntime guesses a size."""
    target = target_of(node) or []
    return target.index(-1) if -1 in target and not node.attrs.get("allowzero") else None


def reshaped(node: Node, symbols: Symbols) -> Shape | None:
    target, shape = target_of(node), node.operands[0].shape
    if target is None:
        return None
    # What a 0 at each axis stands for.
    for_zero: list[Dim] = [0] * len(target)
    if not node.attrs.get("allowzero"):
        for_zero = [shape[axis] if shape and axis < len(shape) else None for axis in range(len(target))]
    dims = [zero if size == 0 else size for size, zero in zip(target, for_zero, strict=True)]
    for axis in _misread_axes(target, for_zero, shape, symbols):
        dims[axis] = symbols.opaque("reshape", axis, *target, *for_zero, "of", *(shape or [None]))
    rest = dims.index(-1) if -1 in dims else dims.index(None) if dims.count(None) == 1 else None
    if rest is not None:
        beside = dims[:rest] + dims[rest + 1 :]
        others = symbols.product(dim or (symbols.fresh() if dim is None else 0) for dim in beside)
        # Beside a 0, any size fits an empty tensor.
        is_determined = shape is not None and (
            rest == open_axis(node)
            or symbols.at_least(others, 1)
            or (dims[rest] == -1 and _zeros_cancel(shape, beside, symbols))
        )
        dims[rest] = symbols.divide(symbols.product(shape or ()), others) if is_determined else None
    return tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in dims)


def _zeros_cancel(shape: Shape, beside: list[Dim], symbols: Symbols) -> bool:
    """With `allowzero`, onnxruntime divides without the zeros, which is right if both sides have the same ones."""
    held, asked = (Counter(dim for dim in dims if not symbols.at_least(dim, 1)) for dims in (shape, beside))
    return held == asked and all(isinstance(dim, str) for dim in held)


def _misread_axes(target: list[Dim], for_zero: list[Dim], shape: Shape | None, symbols: Symbols) -> set[int]:
    """Where the result may have another size than the target says, for some input on which the node runs."""
    doubtful = {
        axis
        for axis, size in enumerate(target)
        if isinstance(size, str) and not symbols.at_least(size, 1) and size != for_zero[axis]
        if not (for_zero[axis] == 0 and symbols.at_least(size, 0))
    }
    if not doubtful or shape is None or (0 in for_zero and -1 in target):
        return doubtful
    may_be_zero = symbols.possible_zeros([*target, *shape])
    if len(may_be_zero) > _MOST_SIZES_TRIED:
        return doubtful
    misread: set[int] = set()
    for zeros in (zeros for count in range(len(may_be_zero) + 1) for zeros in combinations(may_be_zero, count)):
        asked, copied, held = ([symbols.least(dim, zeros) for dim in dims] for dims in (target, for_zero, shape))
        is_zero, copies_zero, holds_zero = (
            [symbols.vanishes(dim, zeros) for dim in dims] for dims in (target, for_zero, shape)
        )
        given = [zero if vanishes else size for size, zero, vanishes in zip(asked, copied, is_zero, strict=True)]
        gives_zero = any(map(all, zip(is_zero, copies_zero, strict=True)))
        if (any(holds_zero) and _all_positive(given)) or (gives_zero and (_all_positive(held) or -1 in target)):
            continue  # The node fails on such sizes.
        misread |= {a for a in doubtful if not _all_positive([asked[a]]) and not (is_zero[a] and copies_zero[a])}
    return misread


def _all_positive(least: list[int | None]) -> bool:
    return is_static(least) and min(least, default=1) > 0

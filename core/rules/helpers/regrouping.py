"""Whether constants can be regrouped without losing a small term or changing what cancels.

`(n - 1) + 1e-8` is 1e-8 where n is 1, and `n + (1e-8 - 1)` is 0 there. The two differ by less than one rounding of
their terms, and dividing by the second gives NaN.
"""

from collections.abc import Sequence

import numpy as np

from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Declined
from core.graph.tensor import Array, DType
from core.rules.helpers.affine import Affine

LARGEST_SHIFT = 1e3
"""Adding and subtracting a larger number is how some exporters round, and how others mask."""
_WIDEST_SCALE = 1e12
_WIDEST_TERMS = 2.0**10
"""The largest ratio between two terms that may be merged. Beyond it the smaller loses too much precision."""
_ROUND_NUMBER_BITS = 10
"""A number counts as round if it fits in this many bits, as counts, masks and pixel values do."""
_UFUNCS = {Operation.ADD: np.add, Operation.SUB: np.subtract, Operation.MUL: np.multiply, Operation.DIV: np.divide}
_Chain = Sequence[tuple[Operation | None, Node]]


def is_moderate_scale(scale: Array | None) -> bool:
    """Whether ordinary numbers stay well within their type's range, before this factor and after it."""
    sizes = np.abs(1.0 if scale is None else scale)
    return bool(np.all((sizes == 0) | ((sizes <= _WIDEST_SCALE) & (sizes >= 1 / _WIDEST_SCALE))))


def is_large(shift: Array | None) -> bool:
    return shift is not None and bool(np.abs(shift).max(initial=0) > LARGEST_SHIFT)


def check_last_term_survives(earlier: Array | None, last: Array | None, dtype: DType) -> None:
    """For `(x + earlier) + last` becoming `x + (earlier + last)`, where x is a sum that may come to `-earlier`."""
    if earlier is None or last is None:
        return
    earlier, last = np.broadcast_arrays(earlier, last)
    is_rounded = (earlier + last).astype(dtype) - earlier != last
    # Among many learned numbers some are tiny by chance, and nothing cancels the others exactly.
    beside = np.where(_is_round(earlier), np.abs(last), np.abs(last).max(initial=0))
    if np.any((is_rounded | (earlier + last == earlier)) & (last != 0) & (beside * _WIDEST_TERMS < np.abs(earlier))):
        raise Declined("a small term would lose its digits beside a larger one")


def check_same_cancellations(chain: _Chain, partial: Sequence[Affine], dtype: DType) -> None:
    """Computes a chain of arithmetic both ways where one of its sums cancels. `partial` has it up to each node."""
    whole = partial[-1]
    shifts = [
        (node, part)
        for (operation, node), part in zip(chain, partial, strict=True)
        if operation in (Operation.ADD, Operation.SUB)
    ]
    with np.errstate(all="ignore"):
        for node, part in shifts:
            root = np.asarray(-(0 if part.shift is None else part.shift) / (1 if part.scale is None else part.scale))
            # Where the last sum cancels, all is rounding noise, unless inputs hit that number exactly.
            is_hit = np.isclose(_rounded(root), root, rtol=8 * np.finfo(dtype).eps, atol=0)
            x = np.where(is_hit, _rounded(root), root).astype(dtype)
            expected = _computed(chain, x)
            allowed = np.abs(expected) * _WIDEST_TERMS * np.finfo(dtype).eps
            if np.any((np.abs(_applied(whole, x) - expected) > allowed) & (is_hit | (node is not shifts[-1][0]))):
                raise Declined("regrouping would lose a small term, or move a result across a whole number such as 0")


def _computed(chain: _Chain, x: Array) -> Array:
    for operation, node in chain:
        assert operation is not None
        x = _UFUNCS[operation](*(value.constant.array() if value.constant else x for value in node.operands))
    return x


def _applied(affine: Affine, x: Array) -> Array:
    scaled: Array = x if affine.scale is None else x * affine.scale.astype(x.dtype)
    return scaled if affine.shift is None else scaled + affine.shift.astype(x.dtype)


def _rounded(numbers: Array) -> Array:
    fraction, exponent = np.frexp(numbers)
    return np.asarray(np.ldexp(np.round(np.ldexp(fraction, _ROUND_NUMBER_BITS)), exponent - _ROUND_NUMBER_BITS))


def _is_round(numbers: Array) -> Array:
    return np.asarray(_rounded(numbers) == numbers)

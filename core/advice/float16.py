"""Names the numbers that a device which computes in float16 would turn into infinity."""

from collections.abc import Mapping, Sequence

from core.checks.magnitudes import is_wide, largest_in
from core.graph.model import Model
from core.report.model import Overflow
from core.rules.helpers.scaling import LARGEST_FLOAT16

_MOST_NAMED_IN_A_WARNING = 5


def overflows(model: Model, magnitudes: Mapping[str, float]) -> list[Overflow]:
    """Constants come first, then running order. A tensor that the passes have replaced is gone with its overflow."""
    constants = [value for graph in model.graphs() for value in graph.constants if value.uses and is_wide(value)]
    largest = {value: largest_in(value.constant.array()) for value in constants if value.constant}
    computed = (value for entry in model.entries() for node in entry.ordered() for value in node.outputs)
    largest |= {value: magnitudes.get(value.name, 0) for value in computed}
    return [
        Overflow(name=value.name, is_constant=bool(value.constant), largest=magnitude)
        for value, magnitude in largest.items()
        if magnitude > LARGEST_FLOAT16
    ]


def overflow_warning(found: Sequence[Overflow]) -> str:
    named = [
        f"{'the constant' if overflow.is_constant else 'the tensor'} {overflow.name!r} ({overflow.largest:.3g})"
        for overflow in found[:_MOST_NAMED_IN_A_WARNING]
    ]
    more = f", and {len(found) - len(named)} more" if len(found) > len(named) else ""
    return (
        f"The device computes in float16, which ends at {LARGEST_FLOAT16:,.0f}. These overflow it, and spoil what is "
        f"computed from them: {', '.join(named)}{more}."
    )

"""A sum's `coeff`, and the parameters that have no meaning here. A graph opens whatever they hold."""

import math
from typing import Any

from core.formats.graph_json.layers import PARAMS
from core.graph.graph import Node, Value

COEFF = "coeff"


def coefficients(node: Node) -> tuple[float, ...] | None:
    """What a sum multiplies its operands by, if it gives one number for each that the operands' type can hold."""
    given = _params(node).get(COEFF)
    if node.domain or node.attrs.get("operation") != "sum" or not isinstance(given, str | list):
        return None
    try:
        numbers = tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except (TypeError, ValueError, OverflowError):
        return None
    kind = "f" if node.output.dtype is None else node.output.dtype.kind
    fits = all(math.isfinite(n) and (kind == "f" or (kind in "iu" and n.is_integer())) for n in numbers)
    return numbers if fits and len(numbers) == len(node.inputs) else None


def unknown_parameters(owner: Node | Value) -> list[str]:
    """Of a layer of a known type. A parameter that is null, or an empty `coeff`, says nothing."""
    known: set[str] = set()
    stated = {key for key, given in _params(owner).items() if given not in (None, [], "")}
    if isinstance(owner, Node) and owner.op in PARAMS:
        known = {*PARAMS[owner.op].model_fields, *([COEFF] if coefficients(owner) else [])}
        if COEFF in owner.source.layer:  # Beside `params`, and not in it.
            return [COEFF]
    return sorted(stated - known)


def _params(owner: Node | Value) -> dict[str, Any]:
    return (owner.source and owner.source.layer.get("params")) or {}

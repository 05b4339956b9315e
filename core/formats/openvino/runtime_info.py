"""A layer's `rt_info`, which can forbid folding it, or ask that it keep its precision."""

from copy import deepcopy

from core.formats.openvino.document import Element
from core.graph.graph import Value

_ONLY_FOR_TRACING = "fused_names"
Hint = tuple[tuple[str, str], ...]
"""The fields of one entry."""


def hints_of(layer: Element | None) -> frozenset[Hint]:
    """The entries that a plugin may act on."""
    entries = () if layer is None else layer.iterfind("rt_info/*")
    return frozenset(tuple(sorted(entry.items())) for entry in entries if entry.get("name") != _ONLY_FOR_TRACING)


def copy_runtime_info(origin: Element, new: Element) -> None:
    if (info := origin.find("rt_info")) is not None and new.find("rt_info") is None:
        new.append(deepcopy(info))


def layer_of_origin(constant: Value) -> Element | None:
    """The Const layer of the file that this constant is, or was made from."""
    while constant.source is None and constant.derived_from is not None:
        constant = constant.derived_from
    return constant.source.layer if constant.source else None

"""A layer's `rt_info`, which can forbid folding it, or ask that it keep its precision."""

import re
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


def tracing_entries(net: Element) -> list[Element]:
    """They name the exporter's nodes that each layer was made from."""
    return net.findall(f".//layer/rt_info/*[@name='{_ONLY_FOR_TRACING}']")


def strip_tracing(net: Element) -> None:
    for entry in tracing_entries(net):
        info = entry.getparent()
        assert info is not None
        info.remove(entry)
        if not len(info) and (layer := info.getparent()) is not None:
            layer.remove(info)


def copy_runtime_info(origin: Element, new: Element) -> None:
    if (info := origin.find("rt_info")) is not None and new.find("rt_info") is None:
        new.append(deepcopy(info))


def layer_of_origin(constant: Value) -> Element | None:
    """The Const layer of the file that this constant is, or was made from."""
    while constant.source is None and constant.derived_from is not None:
        constant = constant.derived_from
    return constant.source.layer if constant.source else None


def lost_hint(original: Element, result: Element) -> str | None:
    """A sentence on the first layer of the result that lacks a hint of the layer which it is, or was made for."""
    owed: dict[tuple[bool, str], frozenset[Hint]] = {}
    for layer in original.iter("layer"):
        key = (layer.get("type") == "Const", layer.get("name", ""))
        hints = hints_of(layer)
        owed[key] = owed.get(key, hints) & hints  # Names may repeat.
    for layer in result.iter("layer") if any(owed.values()) else ():
        is_constant, name = layer.get("type") == "Const", layer.get("name", "")
        origin = next((stem for stem in _stems(name) if (is_constant, stem) in owed), None)
        if origin and layer.get("type") != "Result" and (lost := owed[is_constant, origin] - hints_of(layer)):
            return f"The layer {name!r} lacks the runtime hint {dict(min(lost)).get('name')} of the layer {origin!r}."
    return None


def _stems(name: str) -> list[str]:
    """The names of layers that this one may have been made for, longest first: `a/Add`, `Reshape_for:a-1`."""
    bare = re.sub(r"^(Reshape|Broadcast)_for:", "", name)
    return [name, *(bare[: cut.start()] for cut in reversed(list(re.finditer("[/-]", bare))))]

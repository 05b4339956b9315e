"""One name for each value, from layer and tensor names that may be missing, several or repeated."""

import re
from collections.abc import Iterator

from core.formats.openvino.document import BODY_TAGS, Element, layers_of, output_ports

INPUT_TYPES = ("Parameter", "Input")


class UniqueNames:
    def __init__(self) -> None:
        self._last_suffix: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._last_suffix:
            self._last_suffix[wanted] += 1
            name = f"{wanted}#{self._last_suffix[wanted]}"
        self._last_suffix[name] = 1
        return name


def split_names(text: str | None) -> list[str]:
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text or "") if name]


def escaped(name: str) -> str:
    return name.replace(",", "\\,")


def value_names(net: Element) -> dict[Element, str]:
    """By output port. The model's inputs choose first, then its outputs, then other tensors that have a name."""
    unique = UniqueNames()
    return {
        port: unique.take(name)
        for container in (net, *net.iter(*BODY_TAGS))
        for _, port, name in sorted(_candidate_names(container), key=lambda wish: wish[0])
    }


def _candidate_names(container: Element) -> Iterator[tuple[int, Element, str]]:
    layers = layers_of(container)
    results = {layer.get("id"): layer for layer in layers if layer.get("type") == "Result"}
    outputs = {
        (edge.get("from-layer"), edge.get("from-port")): split_names(result.get("output_names"))
        for edge in container.iterfind("edges/edge")
        if (result := results.get(edge.get("to-layer"))) is not None
    }
    for layer in layers:
        kind, ports = layer.get("type"), output_ports(layer)
        own = layer.get("name") or f"{kind}_{layer.get('id')}"
        for index, port in enumerate(ports):
            names = split_names(port.get("names"))
            as_output = outputs.get((layer.get("id"), port.get("id")))
            fallback = own if len(ports) == 1 else f"{own}.{index}"
            if kind in INPUT_TYPES:
                yield 0, port, own if own in names or not names else names[0]
            elif as_output is not None:
                yield 1, port, (*as_output, *names, fallback)[0]
            elif names and kind != "Const":
                yield 2, port, names[0]
            else:
                yield 3, port, fallback

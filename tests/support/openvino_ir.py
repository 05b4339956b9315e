"""Writes IR by hand, for what OpenVINO's own writer never produces, and looks into IR without any runtime."""

from collections import Counter

import numpy as np
from lxml import etree


def _ports(shapes, first_id):
    return "".join(
        f'<port id="{port}">{"".join(f"<dim>{dim}</dim>" for dim in shape)}</port>'
        for port, shape in enumerate(shapes, first_id)
    )


class OldIr:
    """IR version 7. A layer is known by its index."""

    def __init__(self):
        self._layers, self._edges, self._shapes, self._bytes = [], [], [], b""

    def layer(self, kind, name, inputs, shape, blobs=None, precision="FP32", **data):
        own, stored = len(self._layers), ""
        for tag, array in (blobs or {}).items():
            stored += f'<{tag} offset="{len(self._bytes)}" size="{array.nbytes}"/>'
            self._bytes += array.tobytes()
        parts = [
            etree.tostring(etree.Element("data", data), encoding="unicode") if data else "",
            f"<input>{_ports([self._shapes[i] for i in inputs], 1)}</input>" if inputs else "",
            f"<output>{_ports([shape], 0)}</output>",
            f"<blobs>{stored}</blobs>" if stored else "",
        ]
        self._layers.append(
            f'<layer id="{own}" name="{name}" precision="{precision}" type="{kind}">{"".join(parts)}</layer>'
        )
        self._shapes.append(shape)
        for port, source in enumerate(inputs, 1):
            self._edges.append(f'<edge from-layer="{source}" from-port="0" to-layer="{own}" to-port="{port}"/>')
        return own

    def save(self, folder):
        layers, edges = "".join(self._layers), "".join(self._edges)
        (folder / "old.xml").write_text(f'<net version="7"><layers>{layers}</layers><edges>{edges}</edges></net>')
        (folder / "old.bin").write_bytes(self._bytes)
        return folder / "old.xml"


def fields(path):
    """Everything that the XML says, without its layout."""
    return etree.canonicalize(etree.parse(path), strip_text=True, with_comments=True)


def layers(path):
    return {layer.get("name"): layer for layer in etree.parse(path).iter("layer")}


def types(path):
    return Counter(layer.get("type") for layer in etree.parse(path).iter("layer"))


def dims(layer, side="input"):
    return [[int(dim.text) for dim in port.iterfind("dim")] for port in layer.iterfind(f"{side}/port")]


def blob(path, reference, dtype=np.float32):
    offset, size = int(reference.get("offset")), int(reference.get("size"))
    return np.frombuffer(path.with_suffix(".bin").read_bytes()[offset : offset + size], dtype)


def edited(path, folder, old="", new=""):
    """A copy of the model with a piece of its XML replaced."""
    text = path.read_text()
    assert old in text
    (folder / path.name).write_text(text.replace(old, new))
    if (weights := path.with_suffix(".bin")).exists():
        (folder / weights.name).write_bytes(weights.read_bytes())
    return folder / path.name

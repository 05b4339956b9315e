"""The XML of an IR: parsing it, and the parts that reader and writer both address."""

import re
from dataclasses import dataclass, field

from lxml import etree

from core.base.errors import InvalidModelError, UnsupportedFormatError
from core.base.files import ModelFiles
from core.graph.graph import Value
from core.graph.shapes import Shape

Element = etree._Element

FIRST_OPSET_VERSION = 10
"""IR before this has `Eltwise` layers and blobs, and no operator sets."""
LATEST_VERSION = 11
BODY_TAGS = ("body", "then_body", "else_body")


@dataclass(frozen=True)
class Port:
    """A value's `source`: the output port that it came from."""

    element: Element
    layer: Element | None = None
    sizes: Shape | None = None
    """The value's `sizes_of` when it was read. While they hold, the file's own dimensions are written back."""
    names_output: bool = False
    """Whether the value is an output of the model that users know by its layer's name."""


@dataclass(frozen=True)
class Layer:
    """A node's `source`."""

    element: Element
    operands: tuple[Value | None, ...] = ()
    """What its input ports described when it was read."""


@dataclass(frozen=True)
class Result:
    value: Value
    element: Element | None = None
    position: int = -1


@dataclass(frozen=True)
class Body:
    """A graph's `source`: the element that holds its layers and edges."""

    element: Element
    results: list[Result] = field(default_factory=list)


def parse(files: ModelFiles) -> Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, remove_blank_text=True)
    try:
        net = etree.fromstring(files.path.read_bytes(), parser)
    except etree.XMLSyntaxError as error:
        raise InvalidModelError(f"{files.name} is not valid XML: {error.msg}. Copy or export it again.") from error
    if net.getroottree().docinfo.doctype:
        raise InvalidModelError(f"{files.name} has a DOCTYPE. OpenVINO IR has none, and no XML entities: remove it.")
    if net.tag not in ("net", "Net"):
        raise UnsupportedFormatError(
            f"{files.name} is XML, but no OpenVINO IR: it starts with <{net.tag!s}>, not <net>."
        )
    if not 1 <= (version := number(net, "version")) <= LATEST_VERSION:
        raise UnsupportedFormatError(f"{files.name} is IR version {version}. Shapewright reads 1 to {LATEST_VERSION}.")
    files.limits.check_nodes(sum(1 for _ in net.iter("layer")))
    for layers in net.iter("layers"):
        files.limits.check_subgraph_depth(sum(1 for _ in layers.iterancestors("layer")))
    return net


def invalid(element: Element, fault: str) -> InvalidModelError:
    layer = element if element.tag == "layer" else next(element.iterancestors("layer"), None)
    owner = "" if layer is None else f" (layer {layer.get('name', '')!r})"
    return InvalidModelError(f"Line {element.sourceline}{owner}: {fault}. Correct it, or export the model again.")


def integer(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*-?[0-9]{1,19}\s*", text) else None


def number(element: Element, attribute: str) -> int:
    found = integer(element.get(attribute))
    if found is None or found < 0:
        given = element.get(attribute)
        raise invalid(element, f"<{element.tag!s}> needs a whole number from 0 up as `{attribute}`, and has {given!r}")
    return found


def layers_of(container: Element) -> list[Element]:
    return container.findall("layers/layer")


def input_ports(layer: Element) -> list[Element]:
    return layer.findall("input/port")


def output_ports(layer: Element) -> list[Element]:
    return layer.findall("output/port")


def data_of(layer: Element) -> Element | None:
    """The layer's parameters. The oldest IR calls them `<elementwise_data>` and the like."""
    return next((part for part in layer.iterchildren("*") if str(part.tag).endswith("data")), None)


def attributes_of(layer: Element) -> dict[str, str]:
    data = data_of(layer)
    return {} if data is None else dict(data.items())


def child(parent: Element, tag: str) -> Element:
    """Made if it is not there."""
    found = parent.find(tag)
    return etree.SubElement(parent, tag) if found is None else found


def sizes_of(shape: Shape | None) -> Shape | None:
    """As much of a shape as the file can say: it has no names for dimensions."""
    return None if shape is None else tuple(dim if isinstance(dim, int) else None for dim in shape)

"""Proposed layers."""

from collections.abc import Hashable, Mapping, Sequence

from lxml import etree

from core.formats.openvino.document import Layer, Port
from core.formats.openvino.element_types import precision_of
from core.graph.graph import Node, Value
from core.graph.shapes import Shape
from core.graph.tensor import Array, Tensor


def constant(array: Array, name: str) -> Value:
    return Value(name, array.dtype, array.shape, Tensor.of(array))


def typed_like(value: Value, name: str, shape: Shape | None) -> Value:
    """A type that NumPy lacks is carried by the port."""
    port = Port(etree.Element("port", id="", precision=precision_of(value))) if value.dtype is None else None
    return Value(name, value.dtype, shape, source=port)


def layer(
    op: str,
    inputs: Sequence[Value],
    output: Value,
    attrs: Mapping[str, str],
    opset: int | None = 1,
    shared_as: Hashable = None,
) -> Value:
    """The layer is named after `output`. Old IR has no `opset`, and states the precision in its place."""
    element = etree.Element("layer", id="", name=output.name, type=op)
    element.attrib.update({"precision": precision_of(output)} if opset is None else {"version": f"opset{opset}"})
    return Node(op, output.name, list(inputs), [output], "", dict(attrs), Layer(element), shared_as=shared_as).output


def layer_like(like: Node, op: str, inputs: Sequence[Value], name: str, shape: Shape | None) -> Node:
    """A layer with the parameters and `rt_info` of another."""
    output = typed_like(like.output, name, shape)
    node = Node(op, name, list(inputs), [output], "", dict(like.attrs), like.source)
    node.new_shapes = dict(like.new_shapes)
    return node


def successor_name(like: Node, name: str) -> str:
    """The name for a layer that replaces `like`: its own, if an output of the model goes by that."""
    port = like.output.source
    return like.name if port and port.names_output else name

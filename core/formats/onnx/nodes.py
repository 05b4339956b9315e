"""Proposes ONNX nodes, spelt as the model's opset spells them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto, helper

from core.formats.onnx.inference.whole_model import ModelInference
from core.formats.onnx.ops import FIRST_EXPAND_OPSET
from core.formats.onnx.read import decode_attributes
from core.formats.onnx.schemas import schema_fault
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, NeedsOpset
from core.graph.shapes import Shape, inserted_axes, is_static, pad_left, show
from core.graph.tensor import Tensor

_FIRST_INTEGER_CONSTANT_OPSET = 9
_FIRST_AXES_INPUT_OPSET = 13


class NodeFactory:
    def __init__(self, inference: ModelInference) -> None:
        self._inference = inference
        self.symbols = inference.symbols

    @property
    def opset(self) -> int:
        return self._inference.opsets[""]

    def need_opset(self, version: int) -> None:
        if self.opset < version:
            raise NeedsOpset(version)

    def constant(self, data: Any, dtype: DTypeLike, name: str) -> Value:
        tensor = Tensor.of(np.array(data, dtype))
        if self._inference.functions and tensor.dtype.kind != "f":
            self.need_opset(_FIRST_INTEGER_CONSTANT_OPSET)  # A function has no initializers.
        return Value(name, tensor.dtype, tensor.shape, tensor)

    def op(
        self,
        op: str,
        inputs: Sequence[Value | None],
        name: str,
        *,
        like: Node | None = None,
        shared: bool = False,
        domain: str = "",
        **attrs: Any,
    ) -> Value:
        """`like` lends its doc string and metadata. A `shared` node is built once for all who need it."""
        source = self.proto(op, **attrs)
        if domain:
            source.domain = domain
        return self.node(source, inputs, name, like=like, shared=shared).output

    def proto(self, op: str, **attrs: Any) -> NodeProto:
        given = {key: value for key, value in attrs.items() if value is not None and value != []}
        return NodeProto(op_type=op, attribute=[helper.make_attribute(key, value) for key, value in given.items()])

    def node(
        self,
        source: NodeProto,
        inputs: Sequence[Value | None],
        name: str,
        *,
        like: Node | None = None,
        shared: bool = False,
        outputs: int = 1,
    ) -> Node:
        if like is not None:
            if like.source.doc_string:
                source.doc_string = like.source.doc_string
            source.metadata_props.extend(like.source.metadata_props)
        results = [Value(name) for _ in range(outputs)]
        node = Node(source.op_type, name, list(inputs), results, source.domain, decode_attributes(source), source)
        if fault := schema_fault(node, self._inference):
            raise Declined(f"the result needs a node that ONNX does not allow: {node.op} {fault}")
        if shared:
            node.shared_as = source.SerializeToString()
        self._inference.infer(node)
        return node

    def with_axes(self, op: str, value: Value, axes: Sequence[int], name: str) -> Value:
        """Squeeze or Unsqueeze."""
        if self.opset < _FIRST_AXES_INPUT_OPSET:
            return self.op(op, [value], name, shared=True, axes=list(axes))
        return self.op(op, [value, self.constant(axes, np.int64, f"{name}/axes")], name, shared=True)

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        # To Reshape, 0 means "copy", and only one dimension can be left open.
        if is_static(shape) and 0 not in shape and is_static(value.shape):
            return self.op("Reshape", [value, self.constant(shape, np.int64, f"{name}/shape")], name, shared=True)
        assert value.shape is not None
        if (axes := inserted_axes(value.shape, shape)) is not None:
            return self.with_axes("Unsqueeze", value, axes, name) if axes else value
        ones = [axis for axis, dim in enumerate(value.shape) if dim == 1]
        if inserted_axes(tuple(dim for dim in value.shape if dim != 1), shape) is None:
            raise Declined(f"no Reshape takes {show(value.shape)} to {show(shape)} for every size")
        return self.reshape(self.with_axes("Squeeze", value, ones, f"{name}/Squeeze"), shape, name)

    def expand(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        self.need_opset(FIRST_EXPAND_OPSET)
        assert value.shape is not None
        have = pad_left(value.shape, len(shape))
        if all(isinstance(dim, int) or dim == held for dim, held in zip(shape, have, strict=True)):
            sizes = self.constant([dim if isinstance(dim, int) else 1 for dim in shape], np.int64, f"{name}/shape")
            return self.op("Expand", [value, sizes], name, shared=True)
        for peer in [peer for peer in peers if peer.shape == shape][:1] or peers:
            sizes = self.op("Shape", [peer], f"{name}/Shape", shared=True)
            value = self.op("Expand", [value, sizes], name, shared=True)
        if None not in shape:
            value.shape = shape  # One size may have two names by now, and the node would be stretched again.
        return value

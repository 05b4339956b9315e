"""Checks a node against its op's definition at the model's opset."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from onnx import TensorProto, TypeProto, defs

from core.formats.onnx.inference.single_node import NodeInference
from core.formats.onnx.tensors import element_type_of
from core.graph.graph import Node, Value

_Option = defs.OpSchema.FormalParameterOption
_AXIS_OF_THE_RESULT = ("Flatten", "OneHot")


def schema_fault(node: Node, inference: NodeInference) -> str | None:
    """What the op's schema forbids, worded to follow the node's name. Sizes are not looked at."""
    schema = inference.schema_for(node)
    if schema is None or schema.deprecated:
        return None if node.domain else "is no op of the model's opset"
    return next(_faults(node, schema, inference), None)


def result_type_fault(node: Node, schema: defs.OpSchema, inference: NodeInference) -> str | None:
    for port, value in enumerate(node.outputs):
        spelt = _type_of(value, inference)
        if spelt and spelt not in schema.outputs[min(port, len(schema.outputs) - 1)].types:
            return f"gives no {spelt} at the model's opset"
    return None


def why_malformed(node: Node, inference: NodeInference) -> str | None:
    """The same, and whatever else keeps the node from running on operands of these shapes."""
    return schema_fault(node, inference) or _bad_axis(node, inference) or inference.objection_to(node)


def type_parameter(schema: defs.OpSchema, port: int) -> str:
    """Operands with the same one must be of one type."""
    return schema.inputs[min(port, len(schema.inputs) - 1)].type_str


def _faults(node: Node, schema: defs.OpSchema, inference: NodeInference) -> Iterator[str]:
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        yield f"cannot have {len(node.inputs)} operands"
    if not schema.min_output <= len(node.outputs) <= schema.max_output:
        yield f"cannot have {len(node.outputs)} outputs"
    attributes, formals = _attributes(schema), _formals(schema)
    for attribute in node.source.attribute:
        if attribute.name not in attributes:
            yield f"takes no attribute {attribute.name!r}"
        elif attribute.type != int(attributes[attribute.name][0]):
            yield f"has an attribute {attribute.name!r} of the wrong type"
    yield from (f"lacks the attribute {n!r}" for n, (_, needed) in attributes.items() if needed and n not in node.attrs)
    bound: dict[str, str] = {}
    for port, value in enumerate(node.inputs):
        is_optional, parameter, allowed = formals[min(port, len(formals) - 1)]
        if value is None and not is_optional:
            yield "lacks an operand"
        elif value is not None and (spelt := _type_of(value, inference)):
            if spelt not in allowed:
                yield f"takes no {spelt} as operand {port} at the model's opset"
            if parameter and bound.setdefault(parameter, spelt) != spelt:
                yield f"cannot mix {bound[parameter]} and {spelt}"


@cache
def _attributes(schema: defs.OpSchema) -> dict[str, tuple[Any, bool]]:
    return {name: (attribute.type, attribute.required) for name, attribute in schema.attributes.items()}


@cache
def _formals(schema: defs.OpSchema) -> Sequence[tuple[bool, str | None, set[str]]]:
    return [
        (formal.option == _Option.Optional, formal.type_str if formal.is_homogeneous else None, formal.types)
        for formal in schema.inputs
    ]


def _type_of(value: Value, inference: NodeInference) -> str | None:
    if value in inference.containers:
        return _spelt(inference.containers[value])
    return None if value.dtype is None else _tensor_of(element_type_of(value.dtype))


@cache
def _tensor_of(element_type: int) -> str | None:
    known = element_type and element_type in TensorProto.DataType.values()
    return f"tensor({TensorProto.DataType.Name(element_type).lower()})" if known else None


def _spelt(type_proto: TypeProto) -> str | None:
    """As schemas write it. None for maps, and where a part is not known."""
    for field, word in (("sequence_type", "seq"), ("optional_type", "optional")):
        if type_proto.WhichOneof("value") == field:
            inner = _spelt(getattr(type_proto, field).elem_type)
            return inner and f"{word}({inner})"
    return _tensor_of(type_proto.tensor_type.elem_type)


def _bad_axis(node: Node, inference: NodeInference) -> str | None:
    schema, rank = inference.schema_for(node), node.operands[0].rank if node.operands else None
    if schema is None or rank is None or "axis" not in schema.attributes:
        return None
    axis = node.attrs.get("axis", schema.attributes["axis"].default_value.i)
    if node.op.endswith("quantizeLinear") and node.operands[1].shape in ((), (1,)):
        return None  # One scale needs no axis.
    rank += node.op in _AXIS_OF_THE_RESULT
    return f"has no axis {axis}" if isinstance(axis, int) and not -rank <= axis < rank else None

"""Looks at TFLite files with LiteRT alone, so that the product does not mark its own work."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

REFERENCE = OpResolverType.BUILTIN_REF
ELEMENTWISE = {
    *("ADD", "SUB", "MUL", "DIV", "POW", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU", "SELECT_V2", "EQUAL"),
    *("NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "LOGICAL_AND", "LOGICAL_OR", "FLOOR_DIV"),
    *("FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT"),
}
_OPS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}


def _bytes(model):
    return model if isinstance(model, bytes) else model.read_bytes()


def load(model):
    """From a path or bytes."""
    return schema.ModelT.InitFromPackedBuf(_bytes(model))


def fields(record):
    """A record as plain data that `==` compares field by field."""
    if isinstance(record, np.ndarray):
        return record.tobytes()
    if isinstance(record, list):
        return [fields(item) for item in record]
    return {key: fields(item) for key, item in vars(record).items()} if hasattr(record, "__dict__") else record


def operators(model):
    """Of a loaded model: (op, version, operator, subgraph)."""
    for graph in model.subgraphs:
        for operator in graph.operators or []:
            code = model.operatorCodes[operator.opcodeIndex]
            yield _OPS[max(code.builtinCode, code.deprecatedBuiltinCode)], code.version, operator, graph


def tensors(model, subgraph=0):
    return {tensor.name.decode(): tensor for tensor in model.subgraphs[subgraph].tensors}


def operand_shapes(model):
    """The stated shapes of each elementwise operator's operands, by the name of its output."""

    def stated(tensor):
        shape = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
        return () if shape is None else tuple(shape)

    return {
        graph.tensors[operator.outputs[0]].name.decode(): [stated(graph.tensors[i]) for i in operator.inputs]
        for op, _, operator, graph in operators(model)
        if op in ELEMENTWISE
    }


def rank_mismatches(model):
    return {name for name, shapes in operand_shapes(model).items() if len(set(map(len, shapes))) > 1}


def implicit_broadcasts(model):
    return {name for name, shapes in operand_shapes(model).items() if len(set(shapes)) > 1}


def run(model, *inputs, kernels=REFERENCE):
    """The first subgraph's outputs."""
    interpreter = Interpreter(model_content=_bytes(model), experimental_op_resolver_type=kernels)
    indices = [detail["index"] for detail in interpreter.get_input_details()]
    for index, array in zip(indices, inputs, strict=True):
        interpreter.resize_tensor_input(index, array.shape, strict=True)
    interpreter.allocate_tensors()
    for index, array in zip(indices, inputs, strict=True):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def assert_same_results(before, after, *inputs, kernels=REFERENCE):
    for expected, actual in zip(*(run(model, *inputs, kernels=kernels) for model in (before, after)), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def contents(model):
    """Every field of the file. Data behind the flatbuffer stands in for its offset, which is layout."""
    data, loaded = _bytes(model), load(model)
    for buffer in loaded.buffers:
        buffer.offset = data[buffer.offset : buffer.offset + buffer.size] if buffer.offset > 1 else buffer.offset
    for *_, operator, _ in operators(loaded):
        start = operator.largeCustomOptionsOffset
        operator.largeCustomOptionsOffset = data[start : start + operator.largeCustomOptionsSize]
    return fields(loaded)


def data_of(model, name, dtype="float32"):
    """A constant of a loaded model's first subgraph."""
    tensor = tensors(model)[name]
    return model.buffers[tensor.buffer].data.view(dtype).reshape(tensor.shape)

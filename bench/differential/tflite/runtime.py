"""Runs and prints a generated model. Its description names the kernels on which it is to run."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.differential.subject import CannotRunError, Ends, Feeds, Run
from core.graph.tensor import Array

REFERENCE, XNNPACK = "reference", "XNNPACK"
KERNELS = {
    REFERENCE: OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    XNNPACK: OpResolverType.BUILTIN,
}


def load(model: bytes) -> Run:
    kernels = KERNELS[schema.Model.GetRootAs(model).Description().decode()]
    model = model if kernels == KERNELS[XNNPACK] else _with_saturating_quantize(model)

    def run(feeds: Feeds) -> Sequence[Array]:
        try:
            interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
            inputs = list(zip(interpreter.get_input_details(), feeds.values(), strict=True))
            for detail, array in inputs:
                interpreter.resize_tensor_input(detail["index"], array.shape, strict=True)
            interpreter.allocate_tensors()
            for detail, array in inputs:
                interpreter.set_tensor(detail["index"], array)
            interpreter.invoke()
            return [_output(interpreter, detail) for detail in interpreter.get_output_details()]
        except (ValueError, RuntimeError) as error:
            raise CannotRunError(str(error)) from error

    return run


def _with_saturating_quantize(model: bytes) -> bytes:
    """Only XNNPACK defines what QUANTIZE makes of x / 0 and log(0). A clamp before it gives the other kernels that."""
    loaded, ops = schema.ModelT.InitFromPackedBuf(model), schema.BuiltinOperator
    codes = [code.builtinCode for code in loaded.operatorCodes or []]
    if ops.QUANTIZE not in codes or {ops.DIV, ops.LOG}.isdisjoint(codes):
        return model
    loaded.operatorCodes += [schema.OperatorCodeT(op, builtinCode=op) for op in (ops.MINIMUM, ops.MAXIMUM)]
    for graph in loaded.subgraphs:
        for operator in [op for op in graph.operators or [] if codes[op.opcodeIndex] == ops.QUANTIZE]:
            limit = 1e5 * graph.tensors[operator.outputs[0]].quantization.scale[0]
            for number, bound in enumerate([limit, -limit] * (graph.tensors[operator.inputs[0]].type == 0), len(codes)):
                loaded.buffers.append(schema.BufferT(np.frombuffer(np.float32(bound).tobytes(), np.uint8)))
                place, operand = len(graph.tensors), operator.inputs[0]
                graph.tensors += [schema.TensorT([], buffer=len(loaded.buffers) - 1), graph.tensors[operand]]
                clamp = schema.OperatorT(number, [operand, place], [place + 1])
                graph.operators.insert(graph.operators.index(operator), clamp)
                operator.inputs = [place + 1]
    builder = flatbuffers.Builder()
    builder.Finish(loaded.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _output(interpreter: Any, detail: dict[str, Any]) -> Array:
    if 0 in detail["shape"]:  # LiteRT refuses to hand over a tensor without data.
        return np.zeros(detail["shape"], detail["dtype"])
    array = np.array(interpreter.get_tensor(detail["index"]))
    if array.dtype.kind == "f":  # Some kernels stop at the largest number, and others go on to infinity.
        array[np.abs(array) == np.finfo(array.dtype).max] *= np.inf
    return array


def show(model: bytes) -> str:
    loaded = schema.ModelT.InitFromPackedBuf(model)
    ops, types = ({v: k for k, v in vars(kind).items()} for kind in (schema.BuiltinOperator, schema.TensorType))

    def tensors(graph: Any, indices: Sequence[int]) -> str:
        return ", ".join(f"%{index} {describe(graph.tensors[index])}" for index in indices)

    def describe(tensor: Any) -> str:
        dtype, data, grid = types[tensor.type].lower(), loaded.buffers[tensor.buffer].data, tensor.quantization
        shape = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
        scale = f" ({grid.scale[0]:.6g}, {grid.zeroPoint[0]})" if grid else ""
        return f"{dtype}{np.asarray(shape).tolist()}{scale}{'' if data is None else f' = {data.view(dtype)[:6]}'}"

    lines = [f"On {loaded.description.decode()} kernels"]
    for graph in loaded.subgraphs:
        lines.append(f"({tensors(graph, graph.inputs)}) -> {np.asarray(graph.outputs).tolist()}")
        for operator in graph.operators or []:
            op, options = ops[loaded.operatorCodes[operator.opcodeIndex].builtinCode], operator.builtinOptions
            call = f"{op}({tensors(graph, operator.inputs)}) {vars(options) if options else ''}"
            lines.append(f"  {tensors(graph, operator.outputs)} = {call}")
    return "\n".join(lines)


def ends(model: bytes) -> Ends:
    graph = schema.ModelT.InitFromPackedBuf(model).subgraphs[0]
    names = [tensor.name.decode() for tensor in graph.tensors]
    sizes = [tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature for tensor in graph.tensors]
    inputs = {names[i]: [None if size < 0 else size for size in _listed(sizes[i])] for i in _listed(graph.inputs)}
    made = [names[index] for operator in graph.operators or [] for index in operator.outputs]
    return Ends(inputs, [names[index] for index in graph.outputs], made)


def with_outputs(model: bytes, names: Sequence[str]) -> bytes:
    loaded = schema.ModelT.InitFromPackedBuf(model)
    graph = loaded.subgraphs[0]
    added = [index for index, tensor in enumerate(graph.tensors) if tensor.name.decode() in names]
    graph.outputs = list(dict.fromkeys([*graph.outputs, *added]))
    return packed(loaded)


def with_plain_names(model: bytes) -> bytes:
    loaded = schema.ModelT.InitFromPackedBuf(model)
    graph = loaded.subgraphs[0]
    for index, tensor in enumerate(graph.tensors):
        tensor.name = f"t{index}"
    return packed(loaded)


def packed(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _listed(vector: Any) -> list[int]:
    return [] if vector is None else [int(number) for number in vector]

"""Chains of Conformer blocks, each block with weights of its own."""

from copy import copy
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

_TFLITE_BLOCK = Path(__file__).parents[1] / "examples" / "conformer_int8.tflite"
# As PyTorch exports it: with the layer normalization spelled out, and a NaN guard. qnn-htp needs a cure for the norm.
_ONNX_BLOCK = """
<ir_version: 8, opset_import: ["": 17]>
block (float[1, 16, 32] x) => (float[1, 16, 32] y)
<
    float zero = {0}, float half = {0.5}, float one = {1}, float two = {2}, float root = {4}, float epsilon = {1e-5},
    float root_of_half = {0.70710678}, int64[4] heads = {1, 16, 2, 16}
>
{
    mean = ReduceMean <axes = [-1]> (x)
    centered = Sub(x, mean)
    squared = Pow(centered, two)
    variance = ReduceMean <axes = [-1]> (squared)
    padded = Add(variance, epsilon)
    deviation = Sqrt(padded)
    inverse = Reciprocal(deviation)
    standard = Mul(centered, inverse)
    scaled = Mul(gain, standard)
    normal = Add(scaled, bias)
    q = MatMul(normal, to_q)
    k = MatMul(normal, to_k)
    v = MatMul(normal, to_v)
    q_heads = Reshape(q, heads)
    k_heads = Reshape(k, heads)
    v_heads = Reshape(v, heads)
    queries = Transpose <perm = [0, 2, 1, 3]> (q_heads)
    keys = Transpose <perm = [0, 2, 3, 1]> (k_heads)
    values = Transpose <perm = [0, 2, 1, 3]> (v_heads)
    products = MatMul(queries, keys)
    scores = Div(products, root)
    shares = Softmax <axis = -1> (scores)
    is_nan = IsNaN(shares)
    guarded = Where(is_nan, zero, shares)
    mixed = MatMul(guarded, values)
    by_step = Transpose <perm = [0, 2, 1, 3]> (mixed)
    shape = Shape(x)
    joined = Reshape(by_step, shape)
    attended = MatMul(joined, to_out)
    residual = Add(x, attended)
    wide = MatMul(residual, widen)
    signal, gate = Split <axis = -1> (wide)
    opening = Sigmoid(gate)
    gated = Mul(signal, opening)
    by_channel = Transpose <perm = [0, 2, 1]> (gated)
    filtered = Conv <group = 32, pads = [3, 3]> (by_channel, kernel)
    argument = Mul(filtered, root_of_half)
    erf = Erf(argument)
    raised = Add(erf, one)
    halved = Mul(half, raised)
    activated = Mul(halved, filtered)
    back = Transpose <perm = [0, 2, 1]> (activated)
    kept = Identity(back)
    total = Add(residual, kept)
    y = Tanh(total)
}
"""
_ONNX_WEIGHTS = {
    **dict.fromkeys(("gain", "bias"), (32,)),
    **dict.fromkeys(("to_q", "to_k", "to_v", "to_out"), (32, 32)),
    "widen": (32, 64),
    "kernel": (32, 1, 7),
}


def onnx_chain(blocks: int, path: Path) -> Path:
    model, random, chain = onnx.parser.parse_model(_ONNX_BLOCK), np.random.default_rng(0), onnx.GraphProto(name="chain")
    for number in range(blocks):
        block = onnx.parser.parse_model(_ONNX_BLOCK).graph
        for name, shape in _ONNX_WEIGHTS.items():
            block.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.1, shape).astype("f"), name))
        block = onnx.compose.add_prefix_graph(block, f"block{number}/")
        if chain.output:
            chain.node.append(onnx.helper.make_node("Identity", [chain.output.pop().name], [block.input.pop().name]))
        chain.MergeFrom(block)
    model.graph.CopyFrom(chain)
    onnx.save(model, path)
    return path


def tflite_chain(blocks: int, path: Path) -> Path:
    """The README's block, with a QUANTIZE from each block's output to the next one's input."""
    model, random = schema.ModelT.InitFromPackedBuf(_TFLITE_BLOCK.read_bytes()), np.random.default_rng(0)
    block, buffers = model.subgraphs[0], model.buffers
    chain = schema.SubGraphT(tensors=[], inputs=block.inputs, outputs=[], operators=[])
    quantize = [code.builtinCode for code in model.operatorCodes].index(schema.BuiltinOperator.QUANTIZE)
    model.subgraphs, model.buffers, model.signatureDefs, model.metadata = [chain], [schema.BufferT()], None, None
    for number in range(blocks):
        first = len(chain.tensors)
        for tensor in map(copy, block.tensors):
            data, tensor.name = buffers[tensor.buffer].data, b"block%d/%s" % (number, tensor.name)
            if data is not None and tensor.type == schema.TensorType.INT8:
                data = random.permutation(data)
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT(data))
            chain.tensors.append(tensor)
        if number:
            chain.operators.append(schema.OperatorT(quantize, chain.outputs, block.inputs + first))
        for operator in map(copy, block.operators):
            operator.inputs = [index if index < 0 else index + first for index in operator.inputs]
            operator.outputs = operator.outputs + first
            chain.operators.append(operator)
        chain.outputs = block.outputs + first
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path

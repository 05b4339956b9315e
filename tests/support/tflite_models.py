"""A short way to write small TFLite models, with the schema's classes alone.

net = Net()
x = net.input("x", [2, 3])
model = net.finish(net.op("SUB", [x, net.constant("c", [1, 2, 3])], "y", [2, 3]))
"""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Net:
    """One subgraph. A tensor is its index, a dynamic dimension is -1, and `q` is (scale, zero point[, axis])."""

    def __init__(self, model=None):
        self.model = model or schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def subgraph(self):
        return Net(self.model)

    def tensor(self, name, shape, dtype="float32", q=None, **fields):
        """A shape of None is an unknown rank."""
        tensor = schema.TensorT(name=name, type=getattr(schema.TensorType, dtype.upper()), **fields)
        if shape is not None:
            tensor.shape, tensor.hasRank = [abs(dim) for dim in shape], True
            tensor.shapeSignature = list(shape) if -1 in shape else None
        if q:
            scale, zero_point = (np.ravel(part).tolist() for part in q[:2])
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale, zeroPoint=zero_point, quantizedDimension=q[2] if len(q) > 2 else 0
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, name, shape, dtype="float32", q=None):
        self.graph.inputs.append(self.tensor(name, shape, dtype, q))
        return self.graph.inputs[-1]

    def constant(self, name, data, dtype="float32", q=None):
        array = np.asarray(data, dtype)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(name, array.shape, dtype, q, buffer=len(self.model.buffers) - 1)

    def op(self, op, inputs, name, shape, dtype="float32", q=None, **fields):
        output = self.tensor(name, shape, dtype, q)
        self.operator(op, inputs, [output], **fields)
        return output

    def operator(self, op, inputs, outputs, version=1, options=None, **fields):
        """`options` names the options table, where it is not called after the op. Any other op is a custom one."""
        number = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        custom = op if number == schema.BuiltinOperator.CUSTOM else None
        self.model.operatorCodes.append(schema.OperatorCodeT(min(number, 127), custom, version, number))
        operator = schema.OperatorT(len(self.model.operatorCodes) - 1, list(inputs), list(outputs))
        table = options or op.title().replace("_", "") + "Options"
        if hasattr(schema.BuiltinOptions, table):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")(**fields)
        self.graph.operators.append(operator)
        return operator

    def outputs(self, *tensors, signature=None):
        self.graph.outputs = list(tensors)
        if signature:
            inputs, outputs = (
                [schema.TensorMapT(f"{kind}{port}", index) for port, index in enumerate(indices)]
                for kind, indices in (("in", self.graph.inputs), ("out", tensors))
            )
            defined = schema.SignatureDefT(inputs, outputs, signature, self.index)
            self.model.signatureDefs = [*(self.model.signatureDefs or []), defined]

    def finish(self, *tensors, signature=None):
        """The whole model's bytes."""
        self.outputs(*tensors, signature=signature)
        return pack(self.model)


def binary(op, a, b, dtype="float32", q=(None, None, None), result=None, **fields):
    """`y = op(a, b)`. An operand is a shape as a list, or a constant as an array."""
    net = Net()
    operands = [
        net.input(name, given, dtype, scale) if isinstance(given, list) else net.constant(name, given, dtype, scale)
        for name, given, scale in (("a", a, q[0]), ("b", b, q[1]))
    ]
    shapes = [given if isinstance(given, list) else list(given.shape) for given in (a, b)]
    padded = [[1] * (max(map(len, shapes)) - len(shape)) + shape for shape in shapes]
    shape = [max(dims, key=lambda dim: (dim != 1, dim)) for dims in zip(*padded, strict=True)]
    return net.finish(net.op(op, operands, "y", shape, result or dtype, q[2], **fields))

"""What kind of op each standard ONNX op is."""

from core.graph.operations import Operation

VARIADIC = {"Sum": Operation.ADD, "Max": Operation.MAX, "Min": Operation.MIN, "Mean": Operation.MEAN}
COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_OTHER = ("Mod", "And", "Or", "Xor", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", *COMPARISONS)
ELEMENTWISE = {
    "Add": Operation.ADD,
    "Sub": Operation.SUB,
    "Mul": Operation.MUL,
    "Div": Operation.DIV,
    "Pow": Operation.POW,
    "PRelu": Operation.PRELU,
    "Where": Operation.SELECT,
    **VARIADIC,
    **dict.fromkeys(_OTHER, Operation.DISCRETE),
}
POINTWISE = (
    *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseNot", "Cast", "Ceil", "Celu", "Clip", "Cos"),
    *("Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "IsInf", "IsNaN", "LeakyRelu", "Log"),
    *("Mish", "Not", "Relu", "Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign"),
    *("Sqrt", "Tan", "Tanh", "ThresholdedRelu"),
)
RESHAPING = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")
REARRANGING = (*RESHAPING, "Expand", "Slice", "Tile", "Transpose")
_REDUCTIONS = ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare")
OPERATIONS = {
    **dict.fromkeys(POINTWISE, Operation.OTHER_UNARY),
    **dict.fromkeys(RESHAPING, Operation.RESHAPE),
    **dict.fromkeys(("Clip", "Relu"), Operation.CLIP),
    **dict.fromkeys(("Gather", "GatherND"), Operation.GATHER),
    **dict.fromkeys(_REDUCTIONS, Operation.OTHER_REDUCTION),
    "Concat": Operation.CONCAT,
    "DequantizeLinear": Operation.DEQUANTIZE,
    "Erf": Operation.ERF,
    "Expand": Operation.BROADCAST,
    "Neg": Operation.NEG,
    "QuantizeLinear": Operation.QUANTIZE,
    "Reciprocal": Operation.RECIPROCAL,
    "ReduceMean": Operation.REDUCE_MEAN,
    "Slice": Operation.SLICE,
    "Split": Operation.SPLIT,
    "Sqrt": Operation.SQRT,
    "Tanh": Operation.TANH,
    "Transpose": Operation.TRANSPOSE,
}
"""Of the ops that do not broadcast."""
SEEDED = frozenset(
    ("RandomUniform", "RandomNormal", "RandomUniformLike", "RandomNormalLike", "Multinomial", "Bernoulli", "Dropout")
)

FIRST_NUMPY_OPSET = 7
FIRST_EXPAND_OPSET = 8
"""Variadic ops broadcast from here on too."""
FIRST_SCAN_WITHOUT_BATCH = 9
FIRST_CLIP_INPUTS_OPSET = 11
FIRST_SINGLE_AXIS_SOFTMAX_OPSET = 13
FIRST_RMS_NORM_OPSET = 23


def first_axes_input_opset(reduction: str) -> int:
    """From this opset on, the reduction takes its axes as an input and not as an attribute."""
    return 13 if reduction == "ReduceSum" else 18

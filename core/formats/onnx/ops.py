"""What kind of op each standard ONNX op is."""

from core.graph.vocabulary import Operation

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
    **dict.fromkeys(_OTHER, Operation.OTHER),
}
POINTWISE = (
    *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseNot", "Cast", "Ceil", "Celu", "Clip", "Cos"),
    *("Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "IsInf", "IsNaN", "LeakyRelu", "Log"),
    *("Mish", "Not", "Relu", "Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign"),
    *("Sqrt", "Tan", "Tanh", "ThresholdedRelu"),
)
SEEDED = frozenset(
    ("RandomUniform", "RandomNormal", "RandomUniformLike", "RandomNormalLike", "Multinomial", "Bernoulli", "Dropout")
)

FIRST_NUMPY_OPSET = 7
FIRST_EXPAND_OPSET = 8
"""Variadic ops broadcast from here on too."""

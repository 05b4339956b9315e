"""Ops that work element by element."""

from bench.sweep.onnx.kinds import ANY_TYPE, NUMBERS, kind
from bench.sweep.onnx.net import Net, Value

_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def broadcasting_shape(net: Net, x: Value) -> list[int]:
    """The same shape, a scalar, a vector along one axis, any with ones in it, or one that stretches x too."""
    form = net.pick("same", "same", "scalar", "last", "channels", "ones", "ones", "wider")
    if form == "same":
        return list(x.shape)
    if form == "scalar" or not x.rank:
        return [1] if net.maybe(0.3) else []
    if form == "last":
        return [x.shape[-1]]
    if form == "channels":
        return [dim if axis == 1 else 1 for axis, dim in enumerate(x.shape)][net.pick(0, 1) :]
    shape = [dim if net.maybe() else 1 for dim in x.shape]
    if form == "wider":
        return [3 if dim == 1 and net.maybe(0.7) else other for dim, other in zip(x.shape, shape, strict=True)]
    return shape[net.pick(0, 0, 1, 2) :]


def _combined(net: Net, op: str, x: Value) -> Value:
    other = net.operand(broadcasting_shape(net, x), x)
    return net.op(op, x, other) if net.maybe(0.7) else net.op(op, other, x)


@kind(weight=4)
def activation(net: Net, x: Value) -> Value:
    op = net.pick(
        "Relu", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Softplus",
        "Softsign", "Mish", "Gelu", "ThresholdedRelu", "Shrink", "Swish",
    )  # fmt: skip
    if op == "Gelu":
        return net.op(op, x, approximate=net.pick("none", "tanh"))
    takes_alpha = op in ("LeakyRelu", "Elu", "HardSigmoid")
    return net.op(op, x, alpha=net.pick(None, 1 / 6, 0.1) if takes_alpha else None)


@kind(weight=4)
def function(net: Net, x: Value) -> Value:
    common = ("Exp", "Log", "Sqrt", "Erf", "Reciprocal", "Sin", "Cos", "Floor", "Ceil", "Round", "IsNaN", "IsInf")
    rare = ("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
    return net.op(net.pick(*common, *common, *rare), x)


@kind(types=NUMBERS)
def sign(net: Net, x: Value) -> Value:
    return net.op(net.pick("Abs", "Neg", "Sign"), x)


@kind(types=NUMBERS)
def clip(net: Net, x: Value) -> Value:
    low, high = net.pick((0, 6), (-1, 1), (0, None), (None, 5), (1, 3))
    if net.maybe(0.15):
        return net.op("Clip", x, net.input([], x.dtype), high)
    return net.op("Clip", x, low, high)


@kind(types=(*NUMBERS, *NUMBERS, "uint8", "int8", "float64"), weight=8)
def arithmetic(net: Net, x: Value) -> Value:
    return _combined(net, net.pick("Add", "Sub", "Mul", "Div"), x)


@kind(types=NUMBERS, weight=2)
def extremum(net: Net, x: Value) -> Value:
    return _combined(net, net.pick("Max", "Min"), x)


@kind()
def variadic(net: Net, x: Value) -> Value:
    others = [net.operand(x.shape, x, 0.2) for _ in range(net.pick(1, 2, 3))]
    return net.op(net.pick("Sum", "Sum", "Mean", "Max", "Min"), x, *others)


@kind(weight=1.5)
def power(net: Net, x: Value) -> Value:
    return net.op("Pow", x, net.pick(2, 2, 3, 0.5, -0.5, -1, 1.5)) if net.maybe(0.7) else _combined(net, "Pow", x)


@kind(types=("float32", "int32", "int64"), weight=0.5)
def remainder(net: Net, x: Value) -> Value:
    return net.op("Mod", x, net.operand(net.pick([], x.shape), x), fmod=int(x.dtype.kind == "f"))


@kind(ranks=(2, 3, 4, 4, 4))
def prelu(net: Net, x: Value) -> Value:
    channels = [x.shape[1], *[1] * (x.rank - 2)]
    return net.op("PRelu", x, net.operand(net.pick(channels, channels, [1], x.shape[-1:], x.shape[1:]), x, 0.9))


@kind(types=NUMBERS, weight=2)
def comparison(net: Net, x: Value) -> Value:
    truth = _combined(net, net.pick(*_COMPARISONS), x)
    return net.cast(truth, x.dtype) if net.maybe() else truth


@kind(types=("bool",))
def logic(net: Net, x: Value) -> Value:
    op = net.pick("And", "Or", "Xor", "Not")
    return net.op(op, x) if op == "Not" else _combined(net, op, x)


@kind(types=("int32", "uint8"), weight=0.2)
def bitwise(net: Net, x: Value) -> Value:
    return _combined(net, net.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x)


@kind(types=NUMBERS, weight=2)
def where(net: Net, x: Value) -> Value:
    shape, source = broadcasting_shape(net, x), net.pick("input", "constant", "comparison")
    if source == "comparison":
        condition = net.op(net.pick(*_COMPARISONS), x, 1)
    else:
        condition = net.input(shape, bool) if source == "input" else net.constant(net.numbers.random(shape) < 0.5, bool)
    other = net.weight([], x) if net.maybe(0.6) else net.operand(x.shape, x)
    return net.op("Where", condition, x, other) if net.maybe() else net.op("Where", condition, other, x)


@kind(types=("float32", "float32", "float16", "int32", "int64", "bool", "uint8", "int8"), weight=2)
def cast(net: Net, x: Value) -> Value:
    return net.cast(
        x, net.pick("float32", "float32", "float32", "float16", "int32", "int64", "bool", "uint8", "float64")
    )


@kind(types=ANY_TYPE, weight=0.5)
def idle(net: Net, x: Value) -> Value:
    x = net.op(net.pick("Identity", "Dropout"), x)
    return net.op("Add", x, x)

"""Patterns that keep a tensor's shape, and that also suit one with more leading axes."""

import math

import numpy as np

from bench.differential.onnx.draft import FLOATS, Draft, Pattern, Tensor, pattern

POINTWISE: list[Pattern] = []


def number(d: Draft, value: float) -> str:
    """Now and then a near miss."""
    return d.constant(value * d.pick(1.01, 1.0001, 1.000001, -1, 2) if d.maybe(0.04) else value)


def scaled(d: Draft, x: Tensor, factor: float) -> Tensor:
    return d.either_way("Mul", x, number(d, factor)) if d.maybe() else d.like("Div", x, number(d, 1 / factor))


def clip(d: Draft, x: Tensor, low: float, high: float) -> Tensor:
    if d.opset < 11:
        return d.like("Clip", x, min=float(low), max=float(high))
    return d.like("Clip", x, number(d, low), number(d, high))


@pattern(POINTWISE, types=FLOATS)
def activation(d: Draft, x: Tensor) -> Tensor:
    return clip(d, x, -1, 2) if d.maybe(0.15) else d.like(d.pick("Tanh", "Sigmoid", "Relu", "Abs", "Neg"), x)


@pattern(POINTWISE, types=FLOATS, weight=3)
def constant_arithmetic(d: Draft, x: Tensor) -> Tensor:
    for _ in range(d.chance.randint(1, 4)):
        op = d.pick("Add", "Sub", "Mul", "Div")
        data = d.pick(1, 2, 3, -1, 0.5, 0.1, 7, 0.229) if d.maybe(0.6) else d.random(d.fitting_shape(x))
        if op == "Div":
            x = d.like(op, x, d.constant(np.where(np.abs(data) < 0.2, 0.3, data)))
        else:
            x = d.either_way(op, x, d.constant(data))
    return x


@pattern(POINTWISE, types="fd")
def guarded_division(d: Draft, x: Tensor) -> Tensor:
    """The guard matters only where the sum before it is exactly 0."""
    whole = d.like("Floor", clip(d, d.like("Abs", x), 0, 4)) if d.maybe() else d.like("Abs", d.like("Ceil", x))
    count = d.like("Sub", whole, d.constant(d.pick(1, 2, 3)))
    if d.maybe():
        count = scaled(d, count, d.pick(0.1, 3, 2))
    guarded = d.either_way("Add", count, d.constant(d.pick(1e-8, 1e-12, 1e-6, 1e-20)))
    return d.like("Tanh", d.like("Div", d.like("Tanh", x), guarded))


@pattern(POINTWISE, types="fd")
def mask(d: Draft, x: Tensor) -> Tensor:
    keep = d.like("Floor", clip(d, x, 0, 1))
    hidden = d.either_way("Mul", d.like("Sub", d.constant(1), keep), d.constant(d.pick(-1e9, -1e4, -3e38)))
    return d.like("Tanh", d.either_way(d.pick("Add", "Sub"), hidden, d.constant(d.pick(0.3, 2, 1e-3))))


@pattern(POINTWISE, types="fd")
def extreme_factors(d: Draft, x: Tensor) -> Tensor:
    large = d.pick(1e6, 1e20, 1e30, 12582912.0)
    first, second = d.pick(("Mul", "Div"), ("Div", "Mul"), ("Add", "Sub"))
    return d.like(
        second, d.like(first, d.like("Floor", x) if first == "Add" else x, d.constant(large)), d.constant(large)
    )


@pattern(POINTWISE, first_opset=9, types="fd")
def jump(d: Draft, x: Tensor) -> Tensor:
    """Arithmetic whose last bit decides."""
    step = d.pick(41, 49, 3, 10)
    x = d.like("Div", d.like("Mul", d.like("Ceil", x), d.constant(step * 3)), d.constant(step))
    if d.maybe():
        x = d.like(d.pick("Identity", "Abs", "Neg"), x)
    if d.maybe(0.6):
        return d.like(d.pick("Floor", "Ceil"), x)
    return Tensor(d.cast(d.op("Less", x, d.constant(3)) if d.maybe() else d.cast(x, np.int64)), x.dims)


@pattern(POINTWISE, first_opset=9, types=FLOATS, weight=2)
def gelu(d: Draft, x: Tensor) -> Tensor:
    if d.maybe() and d.dtype != np.float64:
        gate = d.like("Erf", scaled(d, x, math.sqrt(0.5)))
    else:
        cube = d.like("Pow", x, d.constant(3)) if d.maybe() else d.either_way("Mul", d.like("Mul", x, x), x)
        gate = d.like("Tanh", scaled(d, d.either_way("Add", scaled(d, cube, 0.044715), x), math.sqrt(2 / math.pi)))
    gate, order = d.either_way("Add", gate, number(d, 1)), d.pick(0, 1, 2)
    if order == 0:
        return scaled(d, d.either_way("Mul", gate, x), 0.5)
    return d.either_way("Mul", gate, scaled(d, x, 0.5)) if order == 1 else d.either_way("Mul", scaled(d, gate, 0.5), x)


@pattern(POINTWISE, types="ef")
def hard_swish(d: Draft, x: Tensor) -> Tensor:
    if d.maybe(0.3):
        return d.either_way("Mul", d.like("HardSigmoid", x, alpha=d.pick(1 / 6, 1 / 6, 0.2, 0.1667)), x)
    gate = clip(d, d.either_way("Add", x, number(d, 3)), 0, 6)
    return (
        d.either_way("Mul", scaled(d, gate, 1 / 6), x) if d.maybe() else scaled(d, d.either_way("Mul", gate, x), 1 / 6)
    )


@pattern(POINTWISE, weight=2)
def idle(d: Draft, x: Tensor) -> Tensor:
    op = d.pick("Identity", "Cast", "Add", "Sub", "Mul", "Div", "Dropout", "Pow", "Max", "Where")
    if op == "Cast":
        return Tensor(d.cast(d.cast(x, np.float64) if d.maybe() else x), x.dims)
    if op == "Where" and d.opset >= 9:
        return d.like(op, d.constant(np.full(d.fitting_shape(x), d.maybe()), bool), x, d.like("Neg", x))
    if op in ("Add", "Sub", "Mul", "Div") or (op == "Pow" and d.dtype.kind == "f"):
        neutral = d.constant(np.full(d.fitting_shape(x), op not in ("Add", "Sub")))
        return d.like(op, x, neutral) if op in ("Div", "Pow") else d.either_way(op, x, neutral)
    return d.like(op if op in ("Dropout", "Max") and d.dtype.kind == "f" else "Identity", x)


@pattern(POINTWISE)
def repeated(d: Draft, x: Tensor) -> Tensor:
    op, data = d.pick("Add", "Sub", "Mul"), d.random(d.fitting_shape(x))
    first, second = (d.like(op, x, d.constant(data + d.maybe(0.1))) for _ in range(2))
    d.visible.append(first)
    return d.like(d.pick("Add", "Sub", "Mul"), d.like("Abs", first), second)


@pattern(POINTWISE)
def computed_constant(d: Draft, x: Tensor) -> Tensor:
    shape = d.fitting_shape(x)
    weights = d.op("Transpose", d.constant(d.random(shape[::-1]))) if shape else d.constant(d.random(shape))
    return d.either_way(d.pick("Add", "Sub", "Mul"), x, d.op(d.pick("Abs", "Neg"), weights))


@pattern(POINTWISE, types=FLOATS, weight=2)
def powers(d: Draft, x: Tensor) -> Tensor:
    square = d.like("Pow", d.like("Tanh", x), d.constant(np.full(d.fitting_shape(x), d.pick(2, 2, 3))))
    return d.like("Reciprocal", d.like("Add", square, d.constant(2))) if d.maybe(0.7) else square


@pattern(POINTWISE, first_opset=8, types="ef")
def variadic(d: Draft, x: Tensor) -> Tensor:
    others = [d.pick(x.name, d.constant(d.random(d.fitting_shape(x)))) for _ in range(d.chance.randint(0, 3))]
    place = d.chance.randint(0, len(others))
    return d.like(d.pick("Sum", "Mean", "Max", "Min"), *others[:place], x, *others[place:])


@pattern(POINTWISE, first_opset=9, types="fil")
def selection(d: Draft, x: Tensor) -> Tensor:
    a, b = (d.constant(d.random(d.fitting_shape(x))) for _ in range(2))
    if d.dtype.kind == "f" and d.maybe():
        return d.like("PRelu", x, a)
    return d.like("Where", d.op("Less", a, b), x, d.pick(a, b))


@pattern(POINTWISE, first_opset=13, types="f")
def quantized(d: Draft, x: Tensor) -> Tensor:
    dtype = d.pick(np.int8, np.uint8)
    limits, shape = np.iinfo(dtype), d.fitting_shape(x)

    def grid(shape: list[int]) -> tuple[str, str]:
        zero = d.plan.numpy.choice([limits.min, limits.max, 0, 3], shape)
        return d.constant(d.plan.numpy.uniform(0.01, 0.1, shape), np.float32), d.constant(zero, dtype)

    own = grid([])
    x = d.like("DequantizeLinear", d.like("QuantizeLinear", x, *own), *own)
    integers = d.constant(d.plan.numpy.choice([limits.min, limits.max, 0, 5, 77], shape), dtype)
    axis = d.chance.randrange(len(shape)) if shape and d.maybe() else None
    weights = d.op("DequantizeLinear", integers, *grid([] if axis is None else [shape[axis]]), axis=axis)
    return d.either_way(d.pick("Sub", "Add", "Mul"), x, weights)

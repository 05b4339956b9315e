"""Patterns of several nodes that `simplify` may make fewer, and their near misses."""

import numpy as np

from bench.differential.onnx.draft import FLOATS, Draft, Pattern, Tensor, pattern, with_dim
from bench.differential.onnx.layers import with_fixed_size
from bench.differential.onnx.layout import reshapes, transposes, unsqueezed

MERGING: list[Pattern] = []


def _scaled(d: Draft, x: Tensor) -> Tensor:
    number = d.constant(d.random(d.pick([], d.fitting_shape(x), [x.dims[-1] or 1])))
    return d.like("Div", x, number) if d.maybe(0.2) else d.either_way(d.pick("Mul", "Mul", "Add"), x, number)


def _transposed(d: Draft, x: Tensor, order: list[int]) -> Tensor:
    return Tensor(d.op("Transpose", x, perm=order), tuple(x.dims[axis] for axis in order))


@pattern(MERGING, range(2, 5), weight=2)
def layouts(d: Draft, x: Tensor) -> Tensor:
    for _ in range(2):
        x = reshapes(d, transposes(d, x)) if x.rank else x
    return x


@pattern(MERGING, range(2, 5), types=FLOATS, weight=2)
def between_transposes(d: Draft, x: Tensor) -> Tensor:
    order = d.chance.sample(range(x.rank), x.rank)
    first = y = _transposed(d, x, order)
    for _ in range(d.pick(1, 2, 3)):
        other = d.pick(first, d.constant(d.random(d.fitting_shape(y))), d.like("Neg", first))
        y = d.like("Abs", y) if d.maybe(0.3) else d.either_way(d.pick("Add", "Sub", "Mul"), y, other)
    return _transposed(d, y, np.argsort(order).tolist() if d.maybe(0.8) else order)


@pattern(MERGING, range(1, 5))
def pieces(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis_of(x)
    x, size = with_fixed_size(d, x, axis)
    middle = d.chance.randint(0, size)
    bounds = d.chance.sample([(0, middle), (middle + d.pick(0, 0, 0, -1, -size), d.pick(size, 99))], 2)
    parts = [d.listing("Slice", x, 10, {"starts": [start], "ends": [stop], "axes": [axis]}) for start, stop in bounds]
    return Tensor(d.op("Concat", d.op("Neg", parts[0]), parts[1], axis=axis), with_dim(x.dims, axis, None))


@pattern(MERGING, range(1, 5))
def gather_all(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis_of(x)
    size = x.dims[axis] or 1
    indices = np.arange(size)[:: d.pick(1, 1, -1)].reshape(d.pick([size], [1, size], [size, 1]))
    return Tensor(d.op("Gather", x, d.ints(indices), axis=axis), (*x.dims[:axis], *indices.shape, *x.dims[axis + 1 :]))


@pattern(MERGING, first_opset=11, types="f")
def clips(d: Draft, x: Tensor) -> Tensor:
    for _ in range(d.pick(2, 3)):
        op, (low, high) = d.pick("Relu", "Min", "Max", "Clip"), (d.constant(d.pick(-1, 0, 0.5, 6)) for _ in "ab")
        bounds = {"Relu": [], "Clip": d.pick([low], [low, high], ["", high])}.get(op, [low])
        x = d.like(op, x, *bounds)
    return x


@pattern(MERGING, range(2, 5), types=FLOATS)
def reduced(d: Draft, x: Tensor) -> Tensor:
    axis, op = d.axis_of(x), d.pick("ReduceSum", "ReduceL1", "ReduceMean")
    name = d.listing(op, x, 13 if op == "ReduceSum" else 18, {"axes": [d.spelt(axis, x.rank)]}, keepdims=0)
    return unsqueezed(d, Tensor(name, x.dims[:axis] + x.dims[axis + 1 :]), d.pick(axis, axis, 0))


@pattern(MERGING, range(1, 5), types="fd", weight=2)
def scaled_product(d: Draft, x: Tensor) -> Tensor:
    x, size = with_fixed_size(d, x, x.rank - 1)
    x = Tensor(d.op("MatMul", x, d.constant(d.random([size, 3]))), with_dim(x.dims, x.rank - 1, 3))
    x = d.either_way("Add", x, d.constant(d.random(d.fitting_shape(x)))) if d.maybe() else x
    return _scaled(d, transposes(d, x) if d.maybe(0.4) else x)


@pattern(MERGING, range(2, 5), first_opset=17, types="f")
def scaled_norm(d: Draft, x: Tensor) -> Tensor:
    x, size = with_fixed_size(d, x, x.rank - 1)
    weights = [d.constant(d.random([size])) for _ in range(d.pick(1, 2))]
    return _scaled(d, d.like("LayerNormalization", x, *weights, epsilon=0.1))


@pattern(MERGING, range(1, 5), first_opset=23, types="f", weight=6)
@pattern(MERGING, range(1, 5), types="f")
def rms_norm(d: Draft, x: Tensor) -> Tensor:
    mean = d.listing("ReduceMean", d.op("Mul", x, x), 18, {"axes": [d.pick(x.rank - 1, x.rank - 1, 0)]})
    root = d.op("Sqrt", d.op("Add", mean, d.constant(0.01)))
    return _scaled(d, d.either_way("Mul", x, d.op("Reciprocal", root)) if d.maybe() else d.like("Div", x, root))


@pattern(MERGING, range(3, 5), types="f", weight=2)
def parallel_convolutions(d: Draft, x: Tensor) -> Tensor:
    (x, channels), count, stride, results = with_fixed_size(d, x, 1), x.rank - 2, d.pick(1, 1, 2), []
    for width in (d.pick(1, 2, 3), 3):
        before = [d.chance.randrange(width) for _ in range(count)]
        weights = [d.constant(d.random([2, channels, *[width] * count])), *[d.constant(d.random([2]))] * d.maybe()]
        pads = before + [width - 1 - pad for pad in before]
        results.append(d.op("Conv", x, *weights, pads=pads, strides=[stride] * count))
    return Tensor(d.op("Add", *results), (x.dims[0], 2, *[None] * count))


@pattern(MERGING, range(3, 4), first_opset=9, types="f", weight=2)
def recurrent(d: Draft, x: Tensor) -> Tensor:
    (x, batch), hidden = with_fixed_size(d, x, 1), 2
    x, size = with_fixed_size(d, x, 2)
    state = d.op("Expand", d.constant(d.pick(0, 0, 0.5)), d.ints([1, batch, hidden]))
    weights = [d.constant(d.random([1, hidden, width])) for width in (size, hidden)]
    return Tensor(d.op("RNN", x, *weights, "", "", state, hidden_size=hidden), (x.dims[0], 1, batch, hidden))


@pattern(MERGING, first_opset=23, types="f", weight=6)
def grouped_attention(d: Draft, x: Tensor) -> Tensor:
    """Its result reaches x through a sum, so that x may have any shape."""
    source = Tensor(
        d.op("Add", d.constant(d.random([1, 2, 3, 4])), d.op("Tanh", d.op("ReduceSum", x, keepdims=0))), (1, 2, 3, 4)
    )
    axis = d.pick(2, 2, 1)  # At 1 the heads take turns, and cannot be shared.
    stretched = d.op("Expand", unsqueezed(d, source, axis), d.ints([1, 2, 2, 3, 4]))
    keys = d.op("Reshape", stretched, d.ints([1, 4, 3, 4]))
    attended = d.op("Attention", d.constant(d.random([1, 4, 2, 4])), keys, keys)
    return d.like("Add", x, d.op("ReduceSum", attended, keepdims=0))

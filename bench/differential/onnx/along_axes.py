"""Static models whose ops work along random axes, so that some keep the rows of a batch apart and some do not."""

import random
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import onnx
from onnx import ModelProto, helper

from bench.differential.onnx.draft import Draft, Plan, Tensor
from bench.differential.subject import Case, regrouped

_Step = Callable[[Draft, Tensor, int], str]
"""Adds nodes that read the tensor, and gives their result. The number is an axis."""


def generate_along_axes(seed: int) -> Case:
    chance = random.Random(seed)
    d = Draft(Plan(chance, chance.choice([11, 13, 18, 21]), np.dtype(np.float32), reuses_names=False))
    dims = (chance.choice([1, 1, 1, 2]), *chance.choices([1, 2, 3, 4], k=chance.randint(1, 3)))
    x = first = Tensor("x", dims)
    for _ in range(chance.randint(1, 5)):
        d.visible.append(x)
        count, axis = len(d.nodes), chance.choice([*range(x.rank), *range(1, x.rank)] or [0])
        try:
            x = _inferred(d, first, chance.choice(_STEPS)(d, x, axis))
        except (onnx.shape_inference.InferenceError, IndexError, ValueError):  # The step does not suit this shape.
            del d.nodes[count:]
    last = Tensor(d.op("Identity", x), x.dims)
    feeds = {"x": d.plan.numpy.standard_normal(dims).astype(np.float32)}
    return Case(_model(d, first, last.name, last.dims).SerializeToString(), {}, [feeds])


def _model(d: Draft, x: Tensor, result: str, dims: tuple[int | None, ...] | None) -> ModelProto:
    graph = d.graph([d.declared(x.name, x.dims)], [d.declared(result, dims)])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", d.opset)], ir_version=10)


def _inferred(d: Draft, x: Tensor, name: str) -> Tensor:
    model = onnx.shape_inference.infer_shapes(_model(d, x, name, None), strict_mode=True, data_prop=True)
    dims = tuple(dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim)
    if not dims or min(dims) < 1 or len(dims) > 5:
        raise ValueError(dims)
    with suppress(onnx.checker.ValidationError):
        onnx.checker.check_model(model)
        return Tensor(name, dims)
    raise ValueError("this opset lacks an op or an attribute")


def _sizes(x: Tensor) -> list[int]:
    return [dim or 1 for dim in x.dims]


def _at(x: Tensor, axis: int, entry: float, others: float) -> list[float]:
    return [entry if place == axis else others for place in range(x.rank)]


def _weight(d: Draft, *shape: int) -> str:
    return d.constant(d.random(shape))


def _partner(d: Draft, x: Tensor) -> str:
    """An earlier tensor, or a constant that may be the same along the first axis."""
    if d.maybe():
        return d.chance.choice(d.visible).name
    return d.constant(np.broadcast_to(d.random(d.pick(_sizes(x), _sizes(x)[1:])), _sizes(x)))


def _best(d: Draft, x: Tensor, axis: int, keeps: int = 1) -> str:
    return d.op("ArgMax", x, axis=axis, keepdims=keeps)


def _reshape(d: Draft, x: Tensor, axis: int) -> str:
    target = regrouped(_sizes(x), d.chance)
    target = [0 if at < x.rank and size == x.dims[at] and d.maybe(0.3) else size for at, size in enumerate(target)]
    if d.maybe():
        target[d.chance.randrange(len(target))] = -1
    return d.op("Reshape", x, d.ints(target))


def _slice(d: Draft, x: Tensor, axis: int) -> str:
    start, end, step = d.pick((0, _sizes(x)[axis], 1), (0, 1, 1), (0, 9, d.pick(1, 2)), (1, 2**40, 1), (-1, -9, -1))
    return d.op("Slice", x, *(d.ints([number]) for number in (start, end, d.spelt(axis, x.rank), step)))


def _recurrent(d: Draft, x: Tensor, axis: int) -> str:
    state = [d.op("Expand", _weight(d, 1, 1, 2), d.ints([1, _sizes(x)[1], 2]))] * d.maybe()
    weights = _weight(d, 1, 6, _sizes(x)[2]), _weight(d, 1, 6, 2)
    return d.chance.choice(d.node("GRU", [x, *weights, "", "", *state], 2, hidden_size=2))


def _einsum(d: Draft, x: Tensor, axis: int) -> str:
    letters = "abcde"[: x.rank]
    result = "".join(d.chance.sample(letters, d.chance.randint(1, x.rank)))
    return d.op("Einsum", x, x, equation=f"{letters},{letters}->{result}")


def _quantized(d: Draft, x: Tensor, axis: int) -> str:
    if d.maybe(0.3):
        return d.op("DequantizeLinear", *d.node("DynamicQuantizeLinear", [x], 3))
    scale = d.constant(np.arange(1, _sizes(x)[axis] + 1) / 16)
    return d.op("DequantizeLinear", d.op("QuantizeLinear", x, scale, axis=axis), scale, axis=axis)


_STEPS: list[_Step] = [
    *[_reshape] * 6,
    *[lambda d, x, a: d.op("Transpose", x, perm=d.chance.sample(range(x.rank), x.rank))] * 4,
    *(_slice, _recurrent, _einsum, _quantized),
    lambda d, x, a: d.op(d.pick("Softmax", "LogSoftmax", "LpNormalization", "Flatten"), x, axis=d.spelt(a, x.rank)),
    lambda d, x, a: d.op("LayerNormalization", x, _weight(d, *_sizes(x)[a:]), axis=a),
    lambda d, x, a: d.op("MeanVarianceNormalization", x, axes=[a]),
    lambda d, x, a: d.op("InstanceNormalization", x, _weight(d, _sizes(x)[1]), _weight(d, _sizes(x)[1])),
    lambda d, x, a: d.listing(d.pick("ReduceMax", "ReduceMean"), x, 18, {"axes": [a]}, keepdims=d.pick(0, 1)),
    lambda d, x, a: d.op("Sub", x, d.op("ReduceMax", x)),
    lambda d, x, a: d.listing(d.pick("Squeeze", "Unsqueeze"), x, 13, {"axes": [d.spelt(a, x.rank)]}),
    lambda d, x, a: d.op("CumSum", x, d.ints(a)),
    lambda d, x, a: d.node("TopK", [x, d.ints([1])], 2, axis=a)[0],
    lambda d, x, a: d.op(d.pick("Add", "Mul", "PRelu"), x, d.pick(_partner(d, x), _weight(d, *d.fitting_shape(x)))),
    lambda d, x, a: d.op("Add", x, _weight(d, 3, *[1] * (x.rank - d.pick(0, 1)))),
    lambda d, x, a: d.op("Concat", _partner(d, x), x, axis=a),
    lambda d, x, a: d.pick(*d.node("Split", [x], 2, axis=a)),
    lambda d, x, a: d.op("Pad", x, d.ints(_at(x, a, 1, 0) + _at(x, a, d.pick(0, -1), 0))),
    lambda d, x, a: d.op("Tile", x, d.ints(_at(x, a, 2, 1))),
    lambda d, x, a: d.op("Expand", x, d.ints([*[2] * d.maybe(), *(d.pick(n, n, 1, 3) for n in _sizes(x))])),
    lambda d, x, a: d.op("Resize", x, d.constant([]), d.constant(_at(x, a, d.pick(1.5, 2), 1))),
    lambda d, x, a: d.op("Resize", x, "", "", d.ints(np.multiply(_sizes(x), _at(x, a, 2, 1)))),
    lambda d, x, a: d.op("Gather", x, d.ints(d.pick(0, [0], [-1, 0], [[0], [0]])), axis=a),
    lambda d, x, a: d.op("Gather", d.pick(x, _weight(d, 4, 4), _partner(d, x)), _best(d, x, a, d.pick(0, 1)), axis=a),
    lambda d, x, a: d.op("GatherElements", _partner(d, x), _best(d, x, a), axis=a),
    lambda d, x, a: d.op("GatherND", x, d.ints(np.zeros([*_sizes(x)[:a], 2, 1])), **({"batch_dims": a} if a else {})),
    lambda d, x, a: d.op("ScatterElements", _partner(d, x), d.ints(np.indices(_sizes(x))[a]), x, axis=a),
    lambda d, x, a: d.op("OneHot", _best(d, x, a), d.ints(4), d.constant([0, 1]), axis=d.chance.randint(-1, x.rank)),
    lambda d, x, a: d.op("MatMul", x, d.pick(_partner(d, x), _weight(d, *d.pick([], [2]), _sizes(x)[-1], 3))),
    lambda d, x, a: d.op("MatMul", _weight(d, *d.pick([], [3]), _sizes(x)[-2]), x),
    lambda d, x, a: d.op("MatMul", x, d.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])),
    lambda d, x, a: d.op("Gemm", x, _weight(d, _sizes(x)[1 - a], 2), _weight(d, _sizes(x)[a], 1), transA=a),
    lambda d, x, a: d.op("Conv", x, _weight(d, 2, _sizes(x)[1], *[2] * (x.rank - 2)), auto_pad="SAME_UPPER"),
    lambda d, x, a: d.cast(d.node("MaxPool", [x], 2, kernel_shape=[1] * (x.rank - 2) or [1])[d.pick(0, 1)]),
    lambda d, x, a: d.op("Trilu", x),
    lambda d, x, a: d.op("Mul", x, d.cast(d.op("Gather", d.op("Shape", x), d.ints(a)))),
]

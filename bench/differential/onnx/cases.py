"""A seed's model, options and inputs."""

import random
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from bench.differential.onnx.draft import Draft, Plan, Tensor
from bench.differential.onnx.nesting import CONDITION, DOMAIN, TRIPS, chain
from bench.differential.subject import Case, Feeds
from core.graph.tensor import Array

_OPSETS = (7, 9, 10, 11, 12, 13, 13, 14, 15, 17, 18, 18, 20, 20, 21, 23)
_TYPES = (*[np.float32] * 10, np.float64, np.float64, np.float16, np.int64, np.int32)
_LOWERING = [
    *("lower-rank", "chain-variadic", "gather-to-slice", "erf-to-gelu", "broadcast-to-tile"),
    *("replace-neg", "replace-reciprocal", "replace-square", "replace-div-by-constant"),
]
_OPTIONS: tuple[dict[str, Any], ...] = (
    *[{"passes": ["simplify"]}] * 4,
    {"passes": ["fold", "clean-up"]},
    {"passes": ["normalize"]},
    {"passes": ["simplify", "normalize"]},
    {"passes": ["fold", "clean-up", "normalize", "explicit-broadcast"]},
    {"passes": ["one-sided-broadcast", *_LOWERING]},
    {"passes": ["simplify", *_LOWERING]},
    {"passes": ["simplify"], "target": "qnn-htp"},
)
_Shape = list[int | str]


def generate(seed: int) -> Case:
    chance = random.Random(seed)
    plan = Plan(chance, chance.choice(_OPSETS), np.dtype(chance.choice(_TYPES)), reuses_names=chance.random() < 0.5)
    shapes = _input_shapes(chance)
    model = _model(plan, shapes)
    options = dict(chance.choice(_OPTIONS))
    if chance.random() < 0.15:
        options["opset"] = chance.choice([opset for opset in _OPSETS if opset >= plan.opset])
    names = sorted({dim for shape in shapes.values() for dim in shape if isinstance(dim, str)})
    if names and chance.random() < 0.1:
        options["dims"] = {chance.choice(names): chance.randint(1, 5)}
    all_sizes = [dict.fromkeys(names, 1), dict.fromkeys(names, 4), dict.fromkeys(names, 5)]
    all_sizes += [
        {name: chance.choice(sizes) for name in names} for sizes in ([0, 3], [0, 0, 1, 2], [1, 3], [2, 7, 10])
    ]
    feeds = [_feeds(plan, shapes, sizes | options.get("dims", {})) for sizes in all_sizes]
    serialized = model.SerializeToString()
    return Case(
        serialized,
        options,
        feeds,
        is_rounded_freely=plan.dtype == np.float16 or _may_change_kernel(serialized, options),
    )


def _may_change_kernel(model: bytes, options: dict[str, Any]) -> bool:
    """onnxruntime picks its Pow by the operands' shapes and its AveragePool by the opset, and each rounds its way."""
    asked = {*options, *options["passes"]}
    reshapes, raises = (
        asked & {"target", "normalize", "one-sided-broadcast"},
        asked & {"target", "opset", "erf-to-gelu"},
    )
    return bool((reshapes and b"Pow" in model) or (raises and b"AveragePool" in model))


def _input_shapes(chance: random.Random) -> dict[str, _Shape]:
    share = chance.choice([0, 0.4, 0.7])
    rank = chance.choice([1, 2, 3, 3, 3, 4, 4, 4])
    first: _Shape = [name if chance.random() < share else chance.choice([1, 2, 3, 4, 5, 10]) for name in "NCHW"[:rank]]
    second = [chance.choice([dim, dim, 1, "M" if dim == "N" else dim]) for dim in first]
    return {"x": first, "z": second[chance.choice([0, 0, 1]) :]}


def _model(plan: Plan, shapes: dict[str, _Shape]) -> ModelProto:
    d = Draft(plan)
    x, z = (Tensor(name, tuple(dim if isinstance(dim, int) else None for dim in shapes[name])) for name in "xz")
    d.visible.append(z)
    last = chain(d, x, d.pick(1, 1, 1, 2, 2, 2, 3, 4))
    # An output that takes over an earlier value, which a body may be reading.
    copies = [d.like("Identity", plan.chance.choice(d.visible)) for _ in range(d.pick(0, 0, 2))]
    results = dict.fromkeys([d.like("Identity", last) if last is x else last, *copies, *d.also_outputs])
    outputs = [d.declared(tensor.name, [None] * tensor.rank) for tensor in results]
    if d.maybe():
        outputs.append(d.declared(d.op("Shape", last), [None], np.int64))
    inputs = [d.declared(name, shape) for name, shape in shapes.items()]
    graph = d.graph([*inputs, d.declared(CONDITION, [], bool), d.declared(TRIPS, [], np.int64)], outputs)
    imports = [helper.make_opsetid("", plan.opset), *[helper.make_opsetid(DOMAIN, 1)] * bool(plan.functions)]
    return helper.make_model(graph, opset_imports=imports, functions=plan.functions, ir_version=10)


def _feeds(plan: Plan, shapes: dict[str, _Shape], sizes: dict[str, int]) -> Feeds:
    feeds = {
        name: _values(plan, [d if isinstance(d, int) else sizes[d] for d in shape]) for name, shape in shapes.items()
    }
    return feeds | {CONDITION: np.array(plan.chance.random() < 0.5), TRIPS: np.array(plan.chance.randint(0, 3))}


def _values(plan: Plan, shape: list[int]) -> Array:
    kind, draw = plan.chance.randrange(7), plan.numpy
    if kind == 0:
        values = np.full(shape, plan.chance.choice([0, 1]))
    elif kind == 1:
        own = [number for number in plan.numbers if abs(number) < 1000]
        values = draw.choice([0, 1, *own], shape) * draw.choice([1, -1], shape)
    elif kind == 2 or plan.dtype.kind != "f":
        values = draw.integers(-4, 5, shape)
    else:
        values = draw.standard_normal(shape) * (100 if kind == 3 and plan.dtype != np.float16 else 1)
    return np.asarray(values).astype(plan.dtype)

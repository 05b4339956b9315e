"""Small ONNX models: one op or one exported layer, by itself or among others."""

import random
from contextlib import suppress
from itertools import count

from onnx import ModelProto, checker
from onnx.shape_inference import InferenceError

from bench.sweep.case import Case
from bench.sweep.onnx import exported, layers, movement, pointwise  # noqa: F401 (they register their kinds)
from bench.sweep.onnx.kinds import KINDS, Kind, draw, shape_of_rank
from bench.sweep.onnx.net import Net, UnsuitableError, Value, require
from bench.sweep.onnx.quantized import QuantizedNet
from core.targets.profile import Target

_OPSETS = (11, 12, 13, 13, 14, 15, 16, 17, 17, 17, 18, 18, 18, 19)
_NEW_OPSETS = (20, 21, 21, 22, 23, 23)
# By target: the share of models with a new opset, in QDQ form, and with an input of an unusual rank or type.
# They are set so that each compiler takes about half. RKNN is asked for float16.
_SHARES = {"qnn-htp": (0.3, 0.2, 0.55), "rknn": (0.03, 0.0, 0.0)}
_UNUSUAL_TYPES = ("float16", "float64", "int8", "uint8", "int32", "int64", "bool")
_UNUSUAL_ATTEMPTS = 10
_MOST_ELEMENTS = 300_000


def generate(target: Target, seed: int) -> Case:
    kind = draw(KINDS, str(seed))
    new, quantized, unusual = _SHARES[target.name]
    is_unusual = random.Random(seed).random() < unusual
    for attempt in count():
        chance = random.Random(f"{seed} {attempt}")
        opset = chance.choice(_NEW_OPSETS if chance.random() < new else _OPSETS)
        net = (QuantizedNet if chance.random() < quantized else Net)(chance, opset)
        with suppress(UnsuitableError, checker.ValidationError, InferenceError):
            model = _model(net, kind, is_unusual and attempt < _UNUSUAL_ATTEMPTS)
            checker.check_model(model, full_check=True)
            return Case(kind.name, model.SerializeToString(), _outline(net))
    raise AssertionError


def _model(net: Net, kind: Kind, is_unusual: bool) -> ModelProto:
    rank, dtype = net.pick(*kind.ranks), net.pick(*kind.types)
    if is_unusual and net.maybe():
        rank = net.pick(*sorted(set(kind.ranks))[-2:])
    elif is_unusual:
        dtype = net.pick(*_UNUSUAL_TYPES)
    x = net.input(shape_of_rank(net, rank), dtype)
    setting = net.pick("alone", "alone", "between layers", "between layers", "before another")
    x = kind.plant(net, _layer_on(net, x) if setting == "between layers" else x)
    require(x.size <= _MOST_ELEMENTS)
    if setting == "between layers":
        x = _layer_on(net, x)
    elif setting == "before another" and (suitable := [other for other in KINDS if other.suits(x)]):
        x = draw(suitable, str(net.chance.random())).plant(net, x)
    require(x.size <= _MOST_ELEMENTS)
    return net.model(x, net.pick(0, 0, 1, 2) if net.maybe(0.04) else None)


def _layer_on(net: Net, x: Value) -> Value:
    """One that keeps the shape. Compilers treat a node otherwise when it touches the model's inputs or outputs."""
    if x.dtype.kind != "f":
        return x
    if x.rank == 4:
        return layers.convolve(net, x, x.shape[1])
    return layers.linear(net, x, x.shape[-1]) if x.rank in (2, 3) and x.shape[-1] <= 256 else net.op("Relu", x)


def _outline(net: Net) -> str:
    inputs = ", ".join(f"{value.dtype}{list(value.shape)}" for value in net.inputs)
    ops = " ".join(node.op_type for node in net.nodes if not node.op_type.endswith("uantizeLinear"))
    return f"opset {net.opset}{f', QDQ {net.integers}' if isinstance(net, QuantizedNet) else ''}, {inputs}: {ops}"

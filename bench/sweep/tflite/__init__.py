"""Small TFLite models: one to three layers, in a precision that the converter gives."""

from random import Random

from bench.sweep.case import Case
from bench.sweep.tflite import arithmetic, movement, patterns, windows
from bench.sweep.tflite.net import LAYERS, Net
from bench.sweep.tflite.program import Program, Tensor, UnfitError
from bench.sweep.tflite.quantize import Quantizer, with_dequantized_weights, with_float16_weights, with_int8_weights
from core.targets.profile import Target

__all__ = ["arithmetic", "generate", "movement", "patterns", "windows"]

_FOR_GPU = {
    "float32": 60,
    "float16 weights": 8,
    "int8 weights": 5,
    "dequantized weights": 2,
    "int8": 20,
    "uint8": 4,
    "int16": 3,
}
_FOR_NPU = {"float32": 2, "int8 weights": 1, "int8": 65, "uint8": 10, "int16": 22}
_SIZES = (1, 2, 3, 4, 4, 6, 7, 8, 8, 9, 12, 16, 16, 24, 32)
_LONG_SIZES = (64, 127, 128, 200, 256, 300, 1000, 4095, 4096, 5000, 70_000)


def generate(target: Target, seed: int) -> Case:
    chance = Random(seed)
    name = chance.choices(list(LAYERS), [layer.weight for layer in LAYERS.values()])[0]
    while True:
        try:
            return _case(Net(chance), name, for_gpu=target.computes_in_float16)
        except UnfitError:
            continue


def _case(net: Net, name: str, for_gpu: bool) -> Case:
    names = [name]
    result = LAYERS[name].build(net, _first_input(net, net.pick(*LAYERS[name].ranks), for_gpu))
    while len(names) < 3 and result.is_float and 0 < result.rank <= 6 and net.maybe(0.3):
        fitting = {name: layer.weight for name, layer in LAYERS.items() if result.rank in layer.ranks}
        names += net.chance.choices(list(fitting), list(fitting.values()))
        result = LAYERS[names[-1]].build(net, result)
    read = {tensor for step in net.steps for tensor in step.operands}
    program = Program(net.steps, [tensor for step in net.steps for tensor in step.outputs if tensor not in read])
    if len(net.steps) > 1 and net.steps[0].outputs[0] in read and net.maybe(0.05):
        program.outputs.append(net.steps[0].outputs[0])
    program = _in_some_precision(net, program, for_gpu)
    if dynamic_axes := net.chance.choices([(), (0,), (1, 2)], [85, 12, 3])[0]:
        program.open_axes(dynamic_axes)
    if net.maybe(0.06):
        program.raised_versions = {net.pick(*program.steps).op: net.pick(1, 1, 2, 3)}
    program.run()
    return Case("+".join(names), program.packed(), f"{program} {program.raised_versions or ''}".strip())


def _first_input(net: Net, rank: int, for_gpu: bool) -> Tensor:
    shape = [net.pick(*_SIZES) if rank < 5 else net.pick(1, 2, 3, 4, 6) for _ in range(rank)]
    if rank > 1:
        shape[0] = net.pick(1, 1, 1, 1, 2, 3) if rank > 2 else net.pick(1, 1, 2, 5, 16)
    if rank and net.maybe(0.03 if for_gpu else 0.12):
        shape = [min(dim, 4) for dim in shape]
        for _ in range(net.pick(1, 1, 2)):
            shape[net.chance.randrange(rank > 1, rank)] = net.pick(*_LONG_SIZES)
    return net.input(shape)


def _in_some_precision(net: Net, program: Program, for_gpu: bool) -> Program:
    shares = _FOR_GPU if for_gpu else _FOR_NPU
    match net.chance.choices(list(shares), list(shares.values()))[0]:
        case "float32":
            return program
        case "float16 weights":
            return with_float16_weights(program)
        case "int8 weights":
            return with_int8_weights(program, per_channel=net.maybe(0.7))
        case "dequantized weights":
            return with_dequantized_weights(program, per_channel=net.maybe())
        case dtype:
            return Quantizer(dtype, net.maybe(0.7), net.maybe(0.8 if for_gpu else 0.02)).convert(program)

"""Each rule keeps its bound on every 8-bit value or pair, at scales that saturate too, or else it declines."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

from core.engine.catalog import RULES
from tests.support import tflite_oracle as oracle
from tests.support.tflite_models import Net, binary

SCALE_SETS = 40
OPTIMIZED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


def every_byte(dtype):
    return np.arange(256).astype(dtype)


def grid(random, dtype, near=0.1):
    limits = np.iinfo(dtype)
    factor = random.choice([1, 2.0 ** random.integers(-4, 5), 10 ** random.uniform(-1, 1), 10 ** random.uniform(-4, 4)])
    return near * factor, random.choice([limits.min, limits.max, random.integers(limits.min, limits.max)])


def subtraction(random, dtype):
    grids, activation = [grid(random, dtype) for _ in range(3)], int(random.integers(4))
    if 2 * max(grids[0][0], grids[1][0]) > 2**19 * grids[2][0]:  # LiteRT aborts on these.
        grids[2] = grids[0]
    values, is_constant = every_byte(dtype), random.random() < 0.5
    model = binary("SUB", [256, 1], values if is_constant else [256], dtype, grids, fusedActivationFunction=activation)
    return model, [values[:, None], values][: 2 - is_constant]


def division(random, dtype):
    x, divisor, stored = grid(random, dtype), grid(random, dtype), random.choice(every_byte(dtype))
    stored = stored ^ 1 if stored == divisor[1] else stored
    result = grid(random, dtype, near=x[0] / abs(divisor[0] * (int(stored) - divisor[1])))
    return binary("DIV", [256], np.array([stored]), dtype, (x, divisor, result)), [every_byte(dtype)]


def requantization(random, dtype):
    net, is_cast, narrow = Net(), random.random() < 0.5, random.choice(["int8", "uint8"])
    x = net.input("x", [256], dtype, None if is_cast else grid(random, dtype))
    real = net.op("CAST" if is_cast else "DEQUANTIZE", [x], "real", [256])
    return net.finish(net.op("QUANTIZE", [real], "y", [256], narrow, grid(random, narrow))), [every_byte(dtype)]


def mean(random, dtype):
    net, shape, axes = Net(), [16, 3, 5, 8], [[1, 2], [3], [0], [2, 3]][random.integers(4)]
    inputs = [net.input("x", shape, dtype, grid(random, dtype)), net.constant("axes", axes, "int32")]
    result = [1 if axis in axes else size for axis, size in enumerate(shape)]
    y = net.op("MEAN", inputs, "y", result, dtype, grid(random, dtype), options="ReducerOptions", keepDims=True)
    return net.finish(y), [random.choice(every_byte(dtype), shape)]


MODELS = {
    "decompose-sub": subtraction,
    "replace-div-by-constant": division,
    "requantize-directly": requantization,
    "reshape-mean": mean,
}


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("rule", [rule for rule in RULES if rule.name in MODELS], ids=lambda rule: rule.name)
def test_the_bound_holds(rewrite, rule, dtype):
    changed = 0
    for seed in range(SCALE_SETS):
        model, inputs = MODELS[rule.name](np.random.default_rng(seed), dtype)
        result = rewrite.unverified(model, rule.name)
        changed += bool(result.report.changes)
        # The fast kernels may round an exact change in another way.
        for kernels, steps in ((oracle.REFERENCE, rule.bound.steps), (OPTIMIZED, 1), (OpResolverType.BUILTIN, 1)):
            (before,), (after,) = (oracle.run(each, *inputs, kernels=kernels) for each in (model, result.path))
            assert np.abs(before.astype(int) - after).max() <= steps, (seed, kernels)
    assert changed > SCALE_SETS / 3

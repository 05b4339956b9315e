"""Chains of reshapes and transposes, against what NumPy makes of them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.examples import models
from core.engine.rule import Example
from core.rules.helpers.shuffle import Shuffle
from tests.support.harness import seeded

FACTORS = (2, 2, 3, 1, 1, 5)


@st.composite
def shapes(draw):
    factors = draw(st.permutations(FACTORS))
    cuts = sorted(draw(st.sets(st.integers(1, len(factors) - 1))))
    return tuple(math.prod(factors[start:stop]) for start, stop in zip([0, *cuts], [*cuts, None], strict=True))


@st.composite
def transposes(draw):
    shape = draw(shapes())
    return shape, draw(st.permutations(range(len(shape))))


@seeded(600)
@given(shapes(), st.lists(transposes(), min_size=1, max_size=3), shapes())
def test_each_plan_moves_the_elements_as_the_chain_does(before, steps, after):
    start = expected = np.arange(math.prod(FACTORS))
    for shape, permutation in steps:
        expected = expected.reshape(shape).transpose(permutation)
    shuffle = Shuffle.of(before, steps, after)

    assert shuffle or len(steps) > 1
    for shape, permutation in shuffle.plans() if shuffle else ():
        assert start.reshape(shape).transpose(permutation).ravel().tolist() == expected.ravel().tolist()


def simplified(rewrite, text, format_name="onnx", opset=17):
    path = models.write(Example(text, opset), format_name, False, rewrite.new_folder())
    return rewrite.checked(path, "simplify", verdicts=["identical", "close"])


@pytest.mark.parametrize(
    ("text", "ops"),
    [
        ("reshape(transpose(reshape(x[n, 4, 6], [0, 2, 2, 6]), [0, 3, 1, 2]), [0, 6, 4])", {"Transpose": 1}),
        # The reshape cuts across the axes that the first transpose has swapped.
        ("transpose(reshape(transpose(x[2, 3], [1, 0]), [2, 3]), [1, 0])", {"Transpose": 2, "Reshape": 1}),
        # Moving the last transpose up would only make two of it.
        ("transpose(x[2, 3] + y[2, 3], [1, 0])", {"Add": 1, "Transpose": 1}),
        ("transpose(transpose(x[3, 2], [1, 0]) + y[2, 3], [1, 0])", {"Add": 1, "Transpose": 1}),
        ("cut(x[2, 6], 1, 0, 3) * cut(x, 1, 2, 5)", {"Slice": 2, "Mul": 1}),
        ("gather(x[2, 3], [0, 2, 1], 1)", {"Gather": 1}),
        ("Clip(Clip(x[2, 3], 1, 2), 3, 4)", {"Clip": 2}),
        ("x[2, 3] * reciprocal(y[2, 3])", {"Reciprocal": 1, "Mul": 1}),
        ("Conv(x[1, 2, 5], w[3, 2, 3], pads=[1, 1]) + Conv(y[1, 2, 5], w2[3, 2, 1])", {"Conv": 2, "Add": 1}),
        ("Conv(x[1, 2, 5], w[3, 2, 2], pads=[1, 0]) + Conv(x, w2[3, 2, 2], pads=[0, 1])", {"Conv": 2, "Add": 1}),
        ("transpose(MatMul(x[4, 3], w[3, 4]), [1, 0]) * w2[4]", {"MatMul": 1, "Transpose": 1, "Mul": 1}),
        # Runtimes fuse a Gelu only while it has its factor.
        (
            "Conv(x[1, 2, 5] * (1 + erf(x / 1.4142135)) * 0.5, w[3, 2, 3])",
            {"Div": 1, "Erf": 1, "Add": 1, "Mul": 2, "Conv": 1},
        ),
    ],
)
def test_what_is_left(rewrite, text, ops):
    assert simplified(rewrite, text).ops == ops


def test_a_flatten_that_tflite_computes_from_its_batch_becomes_constant(rewrite):
    text = "m = mean(x[n, 4, 4, 3], [1, 2], keep=False); reshape(m, [size(m, 0), 1, 1, 3])"
    assert simplified(rewrite, text, "tflite").ops == {"MEAN": 1}

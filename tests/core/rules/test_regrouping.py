"""Constants are regrouped only where small terms and exact zeros survive."""

import numpy as np
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import onnx_model

EDGES = np.float32([0, 1, -1, 2, 3, 0.5, 127.5, 255, 1e-10, 1e10]).reshape(1, 1, -1)


def arithmetic(*steps, start="Identity(x)"):
    """Each step is a node in which `@` is the last result, with its constant."""
    constants = ", ".join(f"float c{at} = {{{number}}}" for at, (_, number) in enumerate(steps))
    nodes = " ".join(
        f"t{at + 1} = {op.replace('@', f't{at}').replace('c', f'c{at}')}" for at, (op, _) in enumerate(steps)
    )
    return onnx_model(f"""g (float[1,1,N] x) => (float[1,1,N] t{len(steps)})
        <float[1,1,1] w = {{1}}, float[1,1,1] huge = {{1e28}}, {constants}> {{ t0 = {start} {nodes} }}""")


@pytest.mark.parametrize(
    ("model", "nodes"),
    [
        (arithmetic(("Sub(@, c)", 1), ("Add(@, c)", 1e-8)), 2),
        (arithmetic(("Sub(@, c)", 1), ("Add(@, c)", 1e-6)), 2),
        (arithmetic(("Sub(@, c)", 3), ("Mul(@, c)", 0.1), ("Add(@, c)", 1e-12)), 3),
        (arithmetic(("Sub(c, @)", 1), ("Mul(@, c)", -1e9), ("Add(@, c)", 0.3)), 3),
        (arithmetic(("Mul(@, c)", 1e-36), ("Mul(@, c)", 1e36)), 2),
        (arithmetic(("Sub(@, c)", 1), ("Add(@, c)", 1e-8), start="Conv(x, w)"), 2),
        (arithmetic(("Add(@, c)", 12582912), ("Sub(@, c)", 12582912), start="Conv(x, w)"), 3),
        (arithmetic(("Mul(@, c)", 1e11), start="Conv(x, huge)"), 2),
        (arithmetic(("Add(@, c)", 1), ("Add(@, c)", 2)), 1),
        (arithmetic(("Mul(@, c)", 0.1), ("Div(@, c)", 7)), 1),
        (arithmetic(("Div(@, c)", 255), ("Sub(@, c)", 0.485), ("Div(@, c)", 0.229)), 2),
        (arithmetic(("Sub(@, c)", 1), ("Add(@, c)", 0.25), start="Conv(x, w)"), 1),
    ],
    ids=range(12),
)
def test_each_element_keeps_its_digits(rewrite, model, nodes):
    result = rewrite.unverified(model, "simplify")
    assert result.ops.total() == nodes
    (expected,), (actual,) = (oracle.run(version, {"x": EDGES}).values() for version in (model, result.onnx))
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize(("three", "is_fused"), [("3", True), ("3.000001", False)])
def test_a_whole_number_in_a_pattern_must_be_exact(rewrite, three, is_fused):
    model = onnx_model(f"""g (float[N] x) => (float[N] y)
        <float three = {{{three}}}, float zero = {{0}}, float six = {{6}}> {{
        a = Add(x, three) c = Clip(a, zero, six) y = Div(c, six) }}""")
    assert rewrite.unverified(model, "fuse").ops["HardSigmoid"] == is_fused

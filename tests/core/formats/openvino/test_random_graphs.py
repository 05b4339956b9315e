"""Random elementwise graphs, judged by NumPy."""

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tests.support import openvino_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS

FULL = (2, 3, 3, 4)
FUNCTIONS = {"subtract": np.subtract, "add": np.add, "multiply": np.multiply, "maximum": np.maximum}


@st.composite
def leaves(draw):
    shape = tuple(draw(st.sampled_from([size, 1])) for size in FULL[draw(st.integers(0, len(FULL))) :])
    declared = [draw(st.sampled_from([size, size, -1])) for size in shape]
    return draw(st.sampled_from(["input", "constant", "fp16"])), shape, declared


steps = st.tuples(st.sampled_from([*FUNCTIONS, "select"]), st.integers(0, 99), st.integers(0, 99))


@seed(3)
@settings(max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(leaves(), min_size=2, max_size=4),
    st.lists(steps, min_size=1, max_size=5),
    st.sampled_from([["normalize"], ["explicit-broadcast"], EVERY_BROADCAST_PASS]),
)
def test_rewritten_graphs_compute_what_numpy_does(rewrite, ops, save, leaves, steps, passes):
    random = np.random.default_rng(0)
    inputs, feeds, values = [], [], []
    for index, (kind, shape, declared) in enumerate(leaves):
        array = np.asarray(random.integers(-4, 5, shape), np.float32)
        if kind == "input" or index == 0:
            inputs.append(node := oracle.parameter(f"x{index}", declared))
            feeds.append(array)
        else:
            node = ops.constant(array) if kind == "constant" else ops.convert(ops.constant(array.astype("e")), "f32")
        values.append((node, array))
    for op, left, right in steps:
        (a, x), (b, y) = values[left % len(values)], values[right % len(values)]
        if op == "select":
            values.append((ops.select(ops.less(a, b), b, values[0][0]), np.where(x < y, y, feeds[0])))
        else:
            values.append((getattr(ops, op)(a, b), FUNCTIONS[op](x, y)))
    outputs = values[len(leaves) :]

    result = rewrite.checked(save([node for node, _ in outputs], inputs), *passes, verdicts=["identical", "close"])

    assert result.report.skipped == []
    assert oracle.rank_mismatches(result.path) == []
    if "normalize" in passes:
        assert result.ops["Subtract"] == 0
    if "explicit-broadcast" in passes:
        assert oracle.implicit_broadcasts(result.path) == []
    for (_, expected), actual in zip(outputs, oracle.run_on_cpu(result.path, feeds), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)

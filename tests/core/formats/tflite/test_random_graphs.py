"""Random chains of broadcasting operators must come out aligned, and compute the same."""

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tests.support import tflite_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS
from tests.support.tflite_models import Net

_TABLES = {"MAXIMUM": "MaximumMinimumOptions"}


@st.composite
def models(draw):
    dtype = draw(st.sampled_from(["float32", "int32", "int64", "int8", "uint8"]))
    is_quantized = dtype.endswith("int8")
    full = draw(st.lists(st.integers(1, 4), min_size=1, max_size=5))
    dynamic = draw(st.sets(st.integers(-len(full), -1), max_size=2))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    net, shapes, feeds = Net(), {}, []

    def data(shape):
        numbers = random.integers(-128, 128, shape)
        return np.asarray(numbers / 7 if dtype == "float32" else numbers).astype(dtype)

    def quantization():
        return (random.uniform(0.02, 0.2), int(data(()))) if is_quantized else None

    def stated(shape):
        return [-1 if axis in dynamic and shape[axis] > 1 else shape[axis] for axis in range(-len(shape), 0)]

    def operand():
        if shapes and draw(st.booleans()):
            return draw(st.sampled_from(list(shapes)))
        shape = [draw(st.sampled_from([dim, 1])) for dim in full[draw(st.integers(0, len(full))) :]]
        name = draw(st.sampled_from(["", "twin", f"t{len(shapes)}"]))
        if feeds and draw(st.booleans()):
            index = net.constant(name, data(shape), dtype, quantization())
        else:
            index = net.input(name, stated(shape), dtype, quantization())
            feeds.append(data(shape))
        shapes[index] = shape
        return index

    results = []
    for number in range(draw(st.integers(1, 6))):
        op = draw(st.sampled_from(["SUB", "SUB", "ADD", "MUL", *([] if is_quantized else ["MAXIMUM"])]))
        operands = [operand(), operand()]
        shape = np.broadcast_shapes(*(shapes[index] for index in operands))
        fields = {"options": _TABLES[op]} if op in _TABLES else {"fusedActivationFunction": draw(st.integers(0, 1))}
        results.append(net.op(op, operands, f"y{number}", stated(shape), dtype, quantization(), **fields))
        shapes[results[-1]] = shape
    outputs = sorted({results[-1], *draw(st.sets(st.sampled_from(results)))})
    return net.finish(*outputs), feeds, bool(dynamic)


@seed(3)
@settings(max_examples=80, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(models(), st.sampled_from([["normalize"], ["explicit-broadcast"], EVERY_BROADCAST_PASS]))
def test_random_graph(rewrite, drawn, passes):
    model, feeds, is_dynamic = drawn
    result = rewrite.checked(model, *passes, verdicts=["identical", "inconclusive"] if is_dynamic else ["identical"])
    after = oracle.load(result.path)

    oracle.assert_same_results(model, result.path, *feeds)
    if "normalize" in passes:
        assert (oracle.rank_mismatches(after), result.ops["SUB"]) == (set(), 0)
    if not is_dynamic:
        assert result.report.skipped == []
        assert "explicit-broadcast" not in passes or not oracle.implicit_broadcasts(after)

"""Only what the model's opset has is built, and a node that breaks its op's definition is told from a bug."""

import numpy as np
import onnx
import pytest

from core.base.files import ModelFiles
from core.formats.detect import read_model
from core.graph.proposals import Declined
from tests.support import onnx_oracle as oracle
from tests.support.harness import onnx_model


def read(rewrite, body):
    path = rewrite.save(f"g (float[2,3] x, int8[2,3] q) => (y) <int64[2] far = {{0, 7}}> {{ {body} }}")
    model = read_model(ModelFiles(path, path.name))
    model.infer_shapes()
    return model


@pytest.mark.parametrize(
    ("op", "ports", "attributes", "fault"),
    [
        ("Gelu", [0], {}, "no op of the model's opset"),
        ("Upsample", [0, 0], {}, "no op of the model's opset"),
        ("Mul", [1, 1], {}, r"takes no tensor\(int8\)"),
        ("Concat", [0, 1], {"axis": 0}, "cannot mix"),
        ("Concat", [0, 0], {}, "lacks the attribute 'axis'"),
        ("Shape", [0], {"start": 1}, "takes no attribute 'start'"),
    ],
)
def test_the_builder_declines_what_the_opset_lacks(rewrite, op, ports, attributes, fault):
    model = read(rewrite, "y = Abs(x)")
    with pytest.raises(Declined, match=fault):
        model.builder.op(op, [model.main.inputs[port] for port in ports], "new", **attributes)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("y = Add(x)", "cannot have 1 operands"),
        ("y = Conv(x, , x)", "lacks an operand"),
        ("y = Softmax<axis = 2>(x)", "has no axis 2"),
        ("y = Softmax<axis = 1.0>(x)", "wrong type"),
        ("y = Squeeze(x, far)", "do not go together"),
        ("y = Transpose<perm = [0, 0]>(x)", "refused by ONNX"),
        ("y = Flatten<axis = 2>(x)", None),
        ("y = other.Thing(x)", None),
    ],
)
def test_says_how_a_node_is_malformed(rewrite, body, fault):
    model = read(rewrite, body)
    found = model.dialect.why_malformed(next(model.nodes()))
    assert found is None if fault is None else fault in found


@pytest.mark.parametrize("dtype", ["double", "float16"])
def test_an_attribute_that_becomes_an_operand_takes_the_type_of_the_data(rewrite, dtype):
    text = f"g ({dtype}[4] x) => ({dtype}[4] y) {{ y = Clip<min = -0.5, max = 0.25>(x) }}"
    after = rewrite.unverified(onnx_model(text, 10, 5), passes=[], opset=13).onnx
    onnx.checker.check_model(after, full_check=True)
    feeds = oracle.random_feeds(after)
    np.testing.assert_array_equal(oracle.run(after, feeds)["y"], np.clip(feeds["x"], -0.5, 0.25), strict=True)

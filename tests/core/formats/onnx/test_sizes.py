"""A size that inference claims holds at every size on which the model runs."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest

from core.base.errors import InvalidOptionsError
from tests.core.formats.onnx.test_inference import assert_claims_hold, inferred
from tests.support import onnx_oracle as oracle
from tests.support.harness import onnx_model

CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1}, int64[0] none = {},
    int64[1] end = {9223372036854775807}, float[1,1,3] w = {1, 2, 3}, float[3] less = {1, 1, 0.7}, bool go = {1}"""
SIZES = "a = Shape<end = 1>(x) b = Shape<start = 1, end = 2>(x) c = Shape<start = 2>(x) "


def model_of(body, dims="A,B,C"):
    return onnx_model(f"g (float[{dims}] x, int64 n) => (y) <{CONSTANTS}> {{ {SIZES} {body} }}", 18)


def runs_of(model, also=()):
    """At each size on which it runs."""
    dims = [
        [dim.dim_value] if dim.dim_value else [0, 1, 2, 5] for dim in model.graph.input[0].type.tensor_type.shape.dim
    ]
    for shape in product(*dims):
        feeds = {"x": np.arange(np.prod(shape), dtype=np.float32).reshape(shape), "n": np.array(shape[-1])}
        with suppress(Exception):
            arrays = oracle.run(model, feeds, also)
            yield feeds, arrays


@pytest.mark.parametrize(
    ("body", "dims"),
    [
        ("t = Concat<axis = 0>(b, a, c) y = Reshape(x, t)", "A,B,C"),
        ("t = Concat<axis = 0>(back, a) y = Reshape(x, t)", "A,B,C"),
        ("t = Concat<axis = 0>(a, back) y = Reshape<allowzero = 1>(x, t)", "A,B,C"),
        ("t = Concat<axis = 0>(a, back, two) y = Reshape<allowzero = 1>(x, t)", "A,3,4"),
        ("t = Concat<axis = 0>(a, b, back) y = Reshape<allowzero = 1>(x, t)", "A,B,4"),
        ("d = Sub(c, one) t = Concat<axis = 0>(d, back) y = Reshape(x, t)", "1,B,C"),
        ("u = Abs(two) t = Concat<axis = 0>(a, u) y = Reshape(x, t)", "A,B,1"),
        ("y = MaxPool<kernel_shape = [3], strides = [2]>(x)", "1,1,C"),
        ("y = MaxPool<kernel_shape = [1], strides = [2], ceil_mode = 1>(x)", "1,1,C"),
        ('y = MaxPool<kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER">(x)', "1,1,C"),
        ('y = MaxPool<kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER">(x)', "1,1,7"),
        ("y = ConvTranspose<strides = [2], pads = [1, 0], output_padding = [1]>(x, w)", "A,1,C"),
        ('y = ConvTranspose<strides = [4], auto_pad = "SAME_UPPER">(x, w)', "1,1,5"),
        ("y = Resize(x, , less)", "1,1,10"),
        ("y = Slice(x, back, end, two, back)", "1,1,5"),
        ("y = PRelu(x, less)", "A,B,C"),
        ("y = Squeeze(x, none)", "1,2,1"),
        ('t = Transpose<perm = [1, 0, 2]>(x) y = Einsum<equation = "...j,...j->...">(x, t)', "A,B,2"),
        ('t = Transpose<perm = [1, 0, 2]>(x) y = Einsum<equation = "ijk,ijk->ik">(x, t)', "A,B,2"),
        (
            "y = Loop(n, go) <body = l (int64 i, bool k) => (bool m, float[?,?,?] r) { m = Identity(k) r = Neg(x) }>",
            "1,B,C",
        ),
    ],
)
def test_claims_hold_at_every_size(rewrite, body, dims):
    model = model_of(body, dims)
    values = inferred(rewrite.save(model))
    runs = list(runs_of(model, values))
    assert runs
    for _, arrays in runs:
        assert_claims_hold(values, arrays)


@pytest.mark.parametrize(
    ("body", "dims", "ops"),
    [
        ("p = Mul(b, c) t = Concat<axis = 0>(a, p) y = Reshape(x, t)", "A,B,4", {"Flatten": 1}),
        ("t = Concat<axis = 0>(a, back, one) y = Reshape(x, t)", "A,B,C", {"Reshape": 1}),
        ("p = Mul(a, b) t = Concat<axis = 0>(p, two, two) y = Reshape(x, t)", "A,B,4", {"Reshape": 1}),
        (
            "p = Mul(b, c) t = Concat<axis = 0>(a, p, one) y = Reshape(x, t)",
            "A,B,C",
            {"Shape": 3, "Mul": 1, "Concat": 1, "Reshape": 1},
        ),
    ],
)
def test_a_reshape_gets_a_minus_one_only_where_nothing_beside_it_can_be_0(rewrite, body, dims, ops):
    model = model_of(body, dims)
    result = rewrite.unverified(model, "simplify")
    assert result.ops == ops
    for feeds, _ in runs_of(model):
        oracle.assert_same_results(model, result.onnx, feeds)


def test_a_size_that_a_convolution_needs_is_not_0(rewrite):
    body = "k = Conv(x, w) t = Concat<axis = 0>(c, one, one) y = Reshape(x, t)"
    assert inferred(rewrite.save(model_of(body, "1,1,C")))["y"].shape == ("C", 1, 1)


def test_the_tensors_of_a_sequence_need_not_share_a_named_size(rewrite):
    model = (
        "g (seq(float[N,3]) s) => (a, b) <int64 i = {0}, int64 j = {1}> { a = SequenceAt(s, i) b = SequenceAt(s, j) }"
    )
    a, b = (value.shape for value in inferred(rewrite.save(model)).values())
    assert (a[0] != b[0], a[1], b[1]) == (True, 3, 3)


def test_a_softmax_over_several_axes_still_takes_an_empty_tensor_at_a_later_opset(rewrite):
    model = onnx_model("g (float[A,B,C] x) => (float[A,B,C] y) { y = Softmax<axis = 1>(x) }", 11)
    raised = rewrite.unverified(model, passes=[], opset=14).onnx
    oracle.assert_same_results(model, raised, {"x": np.ones((2, 3, 0), np.float32)})
    with pytest.raises(InvalidOptionsError, match="ask for opset 14"):
        rewrite.unverified(model, passes=[], opset=13)


def test_no_instance_norm_is_made_for_an_axis_that_may_be_empty(rewrite):
    model = model_of(
        """m = ReduceMean(x, two) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, two) e = Constant<value_float = 0.1>()
        p = Add(v, e) r = Sqrt(p) y = Div(d, r)""",
        "1,2,C",
    )
    assert "empty axis" in rewrite.unverified(model, "simplify").reasons


def test_a_size_that_has_two_names_is_stretched_once(rewrite):
    """The Split's result has a name of its own for the first size, and later nodes keep it once the Split is gone."""
    model = model_of("p = Split<num_outputs = 1>(x) m = ReduceMean(p, one) y = Sub(p, m)", "A,1")
    result = rewrite.unverified(model, "clean-up", "fold", "normalize", "explicit-broadcast")
    assert result.ops["Split"] == result.ops["Sub"] == 0
    oracle.assert_same_results(model, result.onnx)


def test_a_view_with_allowzero_folds_where_its_zeros_cancel(rewrite):
    model = """g (float[B,5,8] x) => (float[B,5,2,4] y) <int64[3] rest = {-1, 2, 4}> {
        b = Shape<end = 1>(x) t = Concat<axis = 0>(b, rest) y = Reshape<allowzero = 1>(x, t) }"""
    assert rewrite.checked(onnx_model(model, opset=18), "simplify").ops == {"Reshape": 1}


def test_a_negative_size_of_a_broken_model_is_no_size(rewrite):
    model = """g (float[3] x) => (float[?,?] y) <int64[2] size = {-3, 1}, float[1,1] k = {1}> {
        e = Expand(x, size) y = Add(e, k) }"""
    assert rewrite(model, "explicit-broadcast").verdict == "inconclusive"

"""What inference claims of a tensor is what a run shows."""

import onnx
import pytest

from core.base.files import ModelFiles
from core.formats.detect import read_model
from tests.support import onnx_oracle as oracle
from tests.support.harness import onnx_model
from tests.support.public_models import shared_model, shared_models, working_inputs

INTS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] back = {-1}, int64[1] end = {9223372036854775807}"


def inferred(path):
    model = read_model(ModelFiles(path, path.name))
    model.infer_shapes()
    return {value.name: value for node in model.main.nodes for value in node.outputs if value.name}


def assert_claims_hold(values, arrays):
    sizes = {}
    for name, value in values.items():
        claims = [] if value.shape is None else list(zip(value.shape, arrays[name].shape, strict=True))
        claims += [] if value.contents is None else list(zip(value.contents.flat, arrays[name].flat, strict=True))
        for claimed, real in claims:
            assert claimed is None or real == (sizes.setdefault(claimed, real) if isinstance(claimed, str) else claimed)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("s = Shape(x) n = Slice(s, zero, one) t = Concat<axis = 0>(n, back) y = Reshape(x, t)", ("N", 24)),
        ("f = Flatten<axis = 2>(x) s = Shape(x) y = Reshape(f, s)", ("N", 4, 6)),
        ("c = Concat<axis = 0>(x, x) s = Shape(x) n = Slice(s, zero, one) y = Slice(c, n, end, zero)", ("N", 4, 6)),
        ("s = Shape(x) e = Equal(s, back) t = Where(e, one, s) r = ReduceMax(x) y = Expand(r, t)", ("N", 4, 6)),
        ("y = MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)", ("N", 4, 3)),
        ("y = Slice(x, back, zero, back, back)", ("N", 4, 5)),
    ],
)
def test_follows_shape_arithmetic(rewrite, body, shape):
    model = onnx_model(f"g (float[N,4,6] x) => (y) <{INTS}> {{ {body} }}")
    values = inferred(rewrite.save(model))
    assert values["y"].shape == shape
    assert_claims_hold(values, oracle.run(model, oracle.random_feeds(model), values))


def test_nodes_that_are_alike_do_not_share_a_size_that_depends_on_their_data(rewrite):
    body = "a = NonZero(x) b = NonZero(y) c = NonZero(x)"
    values = inferred(rewrite.save(f"g (float[4] x, float[4] y) => (a, b, c) {{ {body} }}"))
    assert len({values[name].shape for name in "abc"}) == 3


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Flatten<axis = 1>(x)", "Flatten<axis = 2>(x)"),
        ("Unsqueeze(x, zero)", "Unsqueeze(x, one)"),
        ("Slice(x, zero, one, one)", "Slice(x, zero, one, two)"),
        ("Expand(f, before)", "Expand(f, after)"),
        ('Resize(x, "", wide)', 'Resize(x, "", high)'),
    ],
)
def test_nodes_that_differ_in_one_thing_get_their_own_shapes(rewrite, first, second):
    constants = f"{INTS}, int64[1] two = {{2}}, float f = {{1}}, float[3] wide = {{1,1,2}}, float[3] high = {{1,2,1}}"
    sizes = "s = Shape(x) before = Slice(s, one, two) after = Slice(s, two, end)"
    model = onnx_model(
        f"g (float[3,4,6] x) => (a, b, c) <{constants}> {{ {sizes} a = {first} b = {first} c = {second} }}"
    )
    values = inferred(rewrite.save(model))
    assert values["a"].shape == values["b"].shape != values["c"].shape
    assert_claims_hold(values, oracle.run(model, oracle.random_feeds(model), values))


def test_a_reshape_has_the_rank_of_its_shape_operand(rewrite):
    assert inferred(rewrite.save("g (float[N] x, int64[3] s) => (y) { y = Reshape(x, s) }"))["y"].rank == 3


@pytest.mark.parametrize("name", [name for name in shared_models("onnx") if "op6" not in name])
def test_on_a_real_model(name):
    values = inferred(shared_model(name))
    assert_claims_hold(values, oracle.run(onnx.load(shared_model(name)), working_inputs(name), values))

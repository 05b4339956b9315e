"""What comes back as it was, and external data."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from core.base.errors import InvalidModelError, MissingFileError
from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, onnx_model

WEIGHTS = np.random.default_rng(0).standard_normal((3, 2048)).astype(np.float32)


def weighty():
    model = onnx_model("g (float[2,3] x) => (float[2,2048] y) { t = MatMul(x, w) s = Add(t, b) y = Sub(s, m) }")
    arrays = {"w": WEIGHTS, "b": WEIGHTS[0], "m": WEIGHTS[1]}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def save_external(rewrite, **how):
    path = rewrite.new_folder() / "model.onnx"
    (path.parent / "data").mkdir()
    onnx.save(weighty(), path, save_as_external_data=True, **how)
    return path


def test_everything_untouched_comes_back(rewrite):
    model = onnx.load(rewrite.save(CASES / "metadata.onnxtxt"))
    model.metadata_props.add(key="a_later_key", value="stays second")
    model.graph.doc_string = "the graph"
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    model.graph.initializer.append(helper.make_tensor("words", TensorProto.STRING, [1], [b"\xff\xfe"]))
    model.graph.initializer.append(helper.make_tensor("unused", TensorProto.FLOAT, [2048], WEIGHTS[0].tolist()))
    model.graph.node.append(helper.make_node("Dropout", ["y"], ["dead", ""]))
    model.graph.quantization_annotation.add(tensor_name="x").quant_parameter_tensor_names.add(key="SCALE", value="c")
    model.training_info.add().algorithm.name = "train"

    after = rewrite.unverified(model).onnx

    assert [node.op_type for node in after.graph.node] == ["Add", "Identity", "Dropout"]
    del after.graph.node[0], model.graph.node[0], after.graph.initializer[-1]
    assert after == model


@pytest.mark.parametrize("case", ["sparse_initializer.onnx", "zipmap_output.onnx"])
def test_sparse_initializers_and_map_types_come_back(rewrite, case):
    before, after = onnx.load(CASES / case), rewrite.checked(CASES / case).onnx
    assert after.graph.sparse_initializer == before.graph.sparse_initializer
    assert after.graph.output == before.graph.output


def test_a_changed_constant_is_declared_anew(rewrite):
    """Below IR version 4 every initializer is listed as an input, and is a constant all the same."""
    model = onnx_model(
        "g (float[2,3] x, float[3] c) => (float[2,3] y) <float[3] c = {1, 2, 3}> { t = Add(x, c) y = Sub(t, x) }", 8, 3
    )
    result = rewrite.checked(model)
    assert result.ops == {"Add": 2, "Mul": 1}
    onnx.checker.check_model(result.onnx, full_check=True)


def test_large_constants_are_rewritten_from_the_file(rewrite):
    after = rewrite.checked(weighty()).onnx
    np.testing.assert_array_equal(oracle.constants(after)["m"], -WEIGHTS[1:2], strict=True)
    oracle.assert_same_results(weighty(), after)


@pytest.mark.parametrize(
    ("how", "files"),
    [
        ({"location": "weights.bin"}, {"weights.bin"}),
        ({"location": "data/weights.bin", "size_threshold": 0}, {"data/weights.bin"}),
        ({"all_tensors_to_one_file": False}, {"w", "b"}),
    ],
)
def test_external_data_goes_out_as_it_came_in(rewrite, how, files):
    result = rewrite.checked(save_external(rewrite, **how))
    folder = result.path.parent
    assert {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} == {"model.onnx", *files}
    assert result.path.stat().st_size < 1000
    oracle.assert_same_results(weighty(), result.onnx)


def test_companions_are_named_after_the_output(rewrite):
    result = rewrite(save_external(rewrite, location="weights.bin"), "align-ranks", output_name="out.onnx")
    assert sorted(path.name for path in result.path.parent.iterdir()) == ["out.onnx", "out.onnx.data"]
    oracle.assert_same_results(weighty(), result.onnx)


def test_a_folder_of_links_as_hugging_face_keeps_it(rewrite):
    stored, linked = save_external(rewrite, location="weights.bin").parent, rewrite.new_folder()
    for name in ("model.onnx", "weights.bin"):
        (linked / name).symlink_to(stored / name)
    assert rewrite(linked / "model.onnx").verdict == "identical"


def test_names_a_missing_or_short_companion(rewrite):
    path = save_external(rewrite, location="weights.bin")
    path.with_name("weights.bin").write_bytes(b"short")
    with pytest.raises(InvalidModelError, match=r"'weights\.bin' is too short"):
        rewrite(path)
    path.with_name("weights.bin").unlink()
    with pytest.raises(MissingFileError, match=r"weights\.bin"):
        rewrite(path)


@pytest.mark.parametrize("location", ["../secret", "/etc/hostname", "a/../../b", "C:\\x", "..\\x", ""])
def test_refuses_a_location_outside_the_folder(rewrite, location):
    model = onnx.load(save_external(rewrite, location="weights.bin"), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    with pytest.raises(InvalidModelError, match="not a file inside"):
        rewrite(model)


def test_every_truncation_is_refused(rewrite):
    whole = weighty().SerializeToString()
    for length in [*range(1, 200), *range(200, len(whole), 997), *range(len(whole) - 8, len(whole) - 1)]:
        with pytest.raises(InvalidModelError, match="cut short"):
            rewrite(whole[:length])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('["p"] y = Add(a, t) ["q"] t = Relu(y)', "cycle: 'p' -> 'q' -> 'p'"),
        ("y = Add(a, nowhere)", "reads 'nowhere'"),
        ("y = Relu(a) y = Abs(a)", "Two tensors .* 'y'"),
        ('["join"] y = Add(a, b)', r"Add 'join': shapes \[2, 3\] and \[4\]"),
    ],
)
def test_refuses_a_graph_that_cannot_run(rewrite, body, message):
    with pytest.raises(InvalidModelError, match=message):
        rewrite(f"g (float[2,3] a, float[4] b) => (float[2,3] y) {{ {body} }}")

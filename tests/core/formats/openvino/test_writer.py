"""The file follows the graph, however that was edited."""

import numpy as np
import pytest

from core.base.files import ModelFiles
from core.formats.detect import read_model
from core.graph.editor import Editor
from core.graph.graph import Value
from core.graph.proposals import Replace
from core.graph.tensor import Tensor
from tests.support import openvino_ir as ir
from tests.support import openvino_oracle as oracle
from tests.support.openvino_oracle import constant, parameter


@pytest.fixture
def model(ops, save):
    x = parameter("x", "[?,1..8,3]")
    bias = ops.negative(constant([3]), name="bias")
    path = save([ops.relu(ops.add(x, bias, name="add"), name="relu")], [x])
    return read_model(ModelFiles(path, path.name))


def written(model, folder):
    return folder / model.write(folder, "edited.xml", rename_companions=True)[0]


def node(model, name):
    return next(node for node in model.nodes() if node.name == name)


def test_a_pinned_dimension_is_written_and_other_bounds_stay(model, tmp_path):
    model.main.inputs[0].shape = (2, None, 3)
    path = written(model, tmp_path)
    assert str(oracle.read(path).input("x").partial_shape) == "[2,1..8,3]"
    assert ir.dims(ir.layers(path)["add"])[0] == [2, -1, 3]


def test_a_value_that_became_a_constant_is_written_and_the_old_bytes_go(model, tmp_path):
    folded = np.float32([7, 8, 9])
    Editor(model).apply(node(model, "bias"), Replace([Value("folded", folded.dtype, (3,), Tensor.of(folded))], ""))
    path = written(model, tmp_path)
    assert path.with_suffix(".bin").read_bytes() == folded.tobytes()
    np.testing.assert_array_equal(oracle.run_on_cpu(path, [np.zeros((1, 1, 3), np.float32)])[0], [[folded]])


def test_new_outputs_get_results_in_their_order(model, tmp_path):
    model.main.sink.set_inputs([node(model, "add").output, *model.main.outputs])
    assert [output.any_name for output in oracle.read(written(model, tmp_path)).outputs] == ["add", "y0"]

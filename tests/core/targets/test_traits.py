"""Constraints on traits: how they are spelled, and which nodes they find."""

import re
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

from core.base.errors import InvalidOptionsError
from core.base.files import ModelFiles
from core.base.stages import Stages
from core.formats.detect import read_and_infer
from core.targets.catalog import built_in_targets
from core.targets.profile import Target
from core.targets.traits.paths import facts_of, known_traits
from tests.support.tflite_models import Net

MODEL = """g (float[2,3,8] x) => (float[2,8,1] y) <float[8] c = {1, 2, 3, 4, 5, 6, 7, 8}> {
    scaled = Mul(x, c) square = Mul(scaled, scaled) turned = Transpose<perm = [0, 2, 1]>(square)
    y = ReduceMax<axes = [2]>(turned) }"""


def profile(test="traits", **fields):
    constraint = {"name": "rule", "reason": "No", "test": test, **fields}
    return {"name": "mine", "formats": ["onnx", "tflite"], "constraints": [constraint]}


@pytest.fixture
def violations(rewrite):
    def check(model=MODEL, **fields):
        if isinstance(model, str):
            model = f'<ir_version: 8, opset_import: ["": 17]> {model}'
        return rewrite.check(model, profile(**fields)).violations.before

    return check


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        ({"require": {"repeats_operand": False}}, ["square"]),
        ({"require": {"inputs.rank": {"min": 2}}}, ["scaled"]),
        ({"require": {"input1.is_constant": True}}, ["square"]),
        ({"require": {"output.shape[-1]": {"multiple_of": 4}}}, ["turned", "y"]),
        ({"require": {"output.shape[3]": 1}}, []),
        ({"require": {"attribute.perm[1]": [0, 1]}}, ["turned"]),
        ({"require": {"constants.elements": {"max": 7}}}, ["scaled"]),
        ({"require": {"input0.producer.op": {"none_of": ["Mul"]}}}, ["square", "turned"]),
        ({"require": {"output.readers.attribute.axes": 1}}, ["turned"]),
        ({"require": {"axis_sizes": {"max": 2}}, "ops": ["ReduceMax"]}, ["y"]),
        ({"require": {"version": {"max": 16}}, "when": {"inputs.rank": 1}}, ["scaled"]),
        ({"test": "no-ops", "ops": ["Mul"], "when": {"input0.producer.op": "Mul"}}, ["square"]),
        ({"test": "no-ops", "ops": ["Mul"], "unless": [{"inputs.rank": 3}]}, ["scaled"]),
        ({"test": "no-ops", "ops": ["Mul"], "unless": [{"input2.rank": 3}, {"input0.is_input": True}]}, ["square"]),
        ({"test": "equal-ranks", "when": {"output.is_output": True}}, []),
    ],
)
def test_finds_the_nodes_that_break_the_conditions(violations, fields, found):
    assert [violation.node for violation in violations(**fields)] == found


POOL = "MaxPool<kernel_shape = [3, 2], strides = [2, 4], pads = [1, 0, 1, 0]>(x)"


@pytest.mark.parametrize(
    ("shape", "node", "trait", "expected"),
    [
        ("1,3,1,5", "Relu(x)", "input0.long_axes", [-3, -1]),
        ("N,1,5", "Relu(x)", "input0.squeezed_rank", [2]),
        ("2,3,4,5", "Transpose<perm = [0, 2, 3, 1]>(x)", "merged_permutation", ["0,2,1"]),
        ("2,1,4,5", "Transpose<perm = [3, 0, 2, 1]>(x)", "merged_permutation", ["1,0"]),
        ("2,3,4,5,6", "Transpose<perm = [2, 0, 3, 1, 4]>(x)", "merged_rank", [5]),
        ("2,3", "Relu(x)", "merged_rank", []),
        ("1,3,4", "Tile(x, repeats)", "grown_sizes", [1, 4]),
        ("1,3,4", "Tile(x, repeats)", "grown_axis_count", [2]),
        ("N,3,4", "Tile(x, repeats)", "grown_axis_count", []),
        ("1,1,8,8", POOL, "window_overhang", [1, -2]),
        ("1,1,H,8", POOL, "window_overhang", []),
        ("2,3", "Add(x, row)", "stretches_constant", [True]),
        ("1,3", "Add(x, row)", "stretches_constant", [False]),
    ],
)
def test_a_trait_has_its_value(tmp_path, shape, node, trait, expected):
    text = f"""<ir_version: 8, opset_import: ["": 17]> g (float[{shape}] x) => (int64 size)
        <int64[3] repeats = {{2, 1, 3}}, float[3] row = {{1, 2, 3}}> {{ y = {node} size = Size(y) }}"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "model.onnx")
    model = read_and_infer(ModelFiles(path, path.name), Stages())
    assert facts_of(next(iter(model.nodes())), trait, model.dialect) == expected


def test_the_message_has_the_value(violations):
    (violation,) = violations(ops=["Transpose"], require={"permutation": ["1,0,2"]})
    assert violation.message == "No: permutation is 0,2,1."


def test_a_tflite_operator_has_its_own_version(violations):
    net = Net()
    total = net.op("ADD", [net.input("x", [4]), net.constant("c", np.ones(4))], "total", [4], version=3)
    model = net.finish(net.op("RELU", [total], "y", [4]))
    assert [violation.node for violation in violations(model, require={"version": {"max": 2}})] == ["total"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "needs `require`"),
        ({"require": {"verson": 1}}, "Did you mean 'version'"),
        ({"require": {"rank": 1}}, "Say whose, as in 'input0.rank'"),
        ({"require": {"input0.rnk": 1}}, "Did you mean 'rank'"),
        ({"require": {"op": "Mul"}, "when": {"input0.produce.op": "Mul"}}, "Did you mean 'producer'"),
        ({"require": {"op": "Mul"}, "unless": [{"outpt.rank": 1}]}, "Did you mean 'output'"),
        ({"require": {"version": {"maxx": 1}}}, "Did you mean 'max'"),
        ({"require": {"version": {}}}, "needs a value"),
    ],
)
def test_a_bad_condition_is_explained(violations, fields, message):
    with pytest.raises(InvalidOptionsError, match=message):
        violations(**fields)


def test_a_profile_survives_being_sent_as_json():
    for target in built_in_targets().values():
        assert Target.model_validate_json(target.model_dump_json()) == target


def test_the_manuals_examples_are_one_valid_profile():
    page = (Path(__file__).parents[3] / "docs/profiles.md").read_text()
    target = Target.model_validate(tomllib.loads("".join(re.findall(r"```toml\n(.*?)```", page, re.DOTALL))))
    assert len(target.constraints) == 2


def test_every_trait_has_its_line_in_the_manual():
    assert all(trait.__doc__ and "\n" not in trait.__doc__ for traits in known_traits() for trait in traits.values())

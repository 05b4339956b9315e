"""The traits of TFLite's operators, and what a profile shares with all its constraints."""

from random import Random

import numpy as np
import pytest

from bench.sweep.tflite.net import Net
from bench.sweep.tflite.program import Program
from bench.sweep.tflite.quantize import Quantizer
from bench.sweep.tflite.windows import SAME, VALID, plain_conv
from core.base.files import ModelFiles
from core.base.stages import Stages
from core.formats.detect import read_and_infer
from core.targets.profile import Target
from core.targets.traits.paths import facts_of

BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]


@pytest.fixture
def facts(tmp_path):
    def of_last_node(build, trait, dtype=None):
        net = Net(Random(0))
        program = Program(net.steps, [build(net)])
        if dtype:
            program = Quantizer(dtype, per_channel=True, has_float_interface=False).convert(program)
        path = tmp_path / "model.tflite"
        path.write_bytes(program.packed())
        model = read_and_infer(ModelFiles(path, path.name), Stages())
        return facts_of(list(model.nodes())[-1], trait, model.dialect)

    return of_last_node


def conv(height, width, kernel, stride, padding=SAME):
    return lambda net: plain_conv(net, net.input([1, height, width, 2]), 4, kernel, stride, padding)


def transposed(size, result, kernel, stride, padding=SAME):
    def build(net):
        inputs = net.ints([1, result, result, 1]), net.weights([1, kernel, kernel, 1]), net.input([1, size, size, 1])
        return net.op("TRANSPOSE_CONV", *inputs, strideH=stride, strideW=stride, padding=padding)

    return build


def resize(before, after, **options):
    return lambda net: net.op("RESIZE_BILINEAR", net.input([1, *before, 1]), net.ints(after), **options)


def binary(op, computed, constant):
    return lambda net: net.op(op, net.input(computed), net.weights(constant))


def select(branch):
    return lambda net: net.op("SELECT_V2", net.mask([2, 3]), net.input([2, 3]), net.weights(branch))


def pad(widths, activation="NEG"):
    return lambda net: net.op("PAD", net.op(activation, net.input([1, 4, 4, 2])), net.ints(widths))


def reshape_like_itself(net):
    x = net.input([2, 3])
    return net.op("RESHAPE", x, net.op("SHAPE", x, dtype=np.int32, outType=2))


@pytest.mark.parametrize(
    ("build", "trait", "expected"),
    [
        (conv(8, 9, kernel=4, stride=4), "implied_padding", [0, 3]),
        (conv(8, 9, kernel=4, stride=4, padding=VALID), "implied_padding", [0, 0]),
        (conv(4, 9, kernel=3, stride=4), "strides_taken", [4]),
        (conv(8, 8, kernel=3, stride=1), "window_area", [9]),
        (conv(8, 8, kernel=3, stride=1), "filter_size", [18]),
        (conv(8, 8, kernel=3, stride=1), "matches_depth", [True]),
        (conv(8, 6, kernel=3, stride=1), "input0.height_by_width", [48]),
        (transposed(4, 8, kernel=3, stride=2), "output_surplus", [0, 0]),
        (transposed(4, 10, kernel=3, stride=2, padding=VALID), "output_surplus", [1, 1]),
        (transposed(4, 8, kernel=3, stride=2), "pads_alike_both_ways", [True]),
        (transposed(5, 10, kernel=3, stride=2), "pads_alike_both_ways", [False]),
        (resize([4, 4], [8, 12]), "resize_factors", [2, 3]),
        (resize([4, 4], [8, 12]), "resizes_evenly", [False]),
        (resize([1, 4], [1, 7], alignCorners=True), "resize_factors", [2]),
        (binary("ADD", [1, 3], [2, 3]), "stretches_computed", [True]),
        (binary("ADD", [2, 3], [3]), "stretches_computed", [False]),
        (binary("ADD", [2, 3], [2, 1]), "constant_varies_along_first_axis", [True]),
        (binary("ADD", [2, 3], [3]), "constant_varies_along_first_axis", [False]),
        (binary("BATCH_MATMUL", [2, 3, 4], [1, 4, 5]), "stretches_batches", [True]),
        (binary("BATCH_MATMUL", [1, 2, 3, 4], [2, 4, 5]), "stretches_batches", [False]),
        (select([1]), "stretches_branch", [False]),
        (select([3]), "stretches_branch", [True]),
        (pad(BORDER), "pads_only_image", [True]),
        (pad([*BORDER[:3], [0, 2]]), "pads_only_image", [False]),
        (pad(BORDER), "output.is_rectified", [False]),
        (pad(BORDER, "RELU"), "output.is_rectified", [True]),
        (lambda net: net.reduce("MEAN", net.input([2, 3, 5]), 0, -1), "axis_product", [10]),
        (reshape_like_itself, "input1.producer.only_sizes_reshapes", [True]),
        (reshape_like_itself, "only_sizes_reshapes", [False]),
    ],
)
def test_a_trait_has_its_value(facts, build, trait, expected):
    assert facts(build, trait) == expected


def test_weights_are_summed_for_each_output_channel(facts):
    def build(net):
        return net.op("FULLY_CONNECTED", net.input([1, 3]), net.floats([[1, -1, 1], [1, 0, 0]]), None)

    assert facts(build, "filter_sum", "int8") == [3 * 127]
    assert facts(build, "filter_sum") == []


@pytest.mark.parametrize(("op", "keeps"), [("MAXIMUM", True), ("ADD", False)])
def test_an_operator_keeps_its_scale_or_not(facts, op, keeps):
    assert facts(binary(op, [8], [8]), "keeps_scale", "int8") == [keeps]


def test_a_profile_shares_its_source_and_exceptions_once():
    constraint = {"name": "rule", "test": "no-ops", "ops": ["ADD"], "reason": "No", "unless": [{"version": 1}]}
    fields = {"name": "mine", "formats": ["tflite"], "source": "Ours", "toolchain": "1.0", "unless": [{"version": 2}]}
    target = Target.model_validate({**fields, "constraints": [constraint | {"source": "Its own"}]})
    (shared,) = Target.model_validate(target.model_dump()).constraints
    assert (shared.source, shared.toolchain) == ("Its own", "1.0")
    assert [case["version"].one_of for case in shared.unless] == [[1], [2]]

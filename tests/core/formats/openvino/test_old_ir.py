import numpy as np
import pytest

from core.formats.openvino.legacy_builder import LegacyBuilder
from tests.support import openvino_ir as ir
from tests.support.harness import CASES

SUB = CASES / "legacy_eltwise_sub.xml"


def checked(rewrite, path, *passes):
    result = rewrite.checked(path, *passes, verdicts=["inconclusive"])
    assert result.report.verification.changes_checked_alone == len(result.report.changes)
    return result


def test_sub_becomes_power_and_sum(rewrite):
    result = checked(rewrite, SUB)
    layers = ir.layers(result.path)
    assert result.ops == {"Reshape": 1, "Power": 1, "Eltwise(sum)": 1, "ReLU": 1}
    assert dict(layers["sub/Power"].find("data").attrib) == {"power": "1", "scale": "-1", "shift": "0"}
    assert ir.dims(layers["sub/Add"]) == [[1, 2, 2, 3], [1, 1, 1, 3]]
    assert "No runtime reads IR version 7" in result.report.verification.reason


def test_operands_are_stretched_by_tile(rewrite):
    result = checked(rewrite, SUB, "explicit-broadcast")
    assert result.ops["Tile"] == 2
    assert ir.dims(ir.layers(result.path)["sub"]) == [[1, 2, 2, 3]] * 2


def test_blobs_survive_a_repacked_bin_and_the_output_keeps_its_name(rewrite):
    net, scale = ir.OldIr(), np.float32([4, 5, 6])
    mean = net.layer("Const", "mean", [], [3], {"custom": np.float32([1, 2, 3])})
    x = net.layer("Input", "x", [], [2, 3])
    scaled = net.layer("ScaleShift", "scaled", [x], [2, 3], {"weights": scale, "biases": -scale})
    net.layer("Eltwise", "y", [scaled, mean], [2, 3], operation="sub")

    path = checked(rewrite, net.save(rewrite.new_folder()), "normalize", "explicit-broadcast").path

    layers = ir.layers(path)
    assert layers["y"].find("data").get("operation") == "sum"
    assert [list(ir.blob(path, found)) for found in layers["scaled"].find("blobs")] == [[4, 5, 6], [-4, -5, -6]]
    assert list(ir.blob(path, layers["mean"].find("blobs/custom"))) == [1, 2, 3]


def test_a_constant_that_is_replaced_leaves_the_bin(rewrite):
    net = ir.OldIr()
    bias = net.layer("Const", "bias", [], [4], {"custom": np.float32([1, 2, 3, 4])})
    scaled = net.layer(
        "ScaleShift", "scaled", [net.layer("Input", "x", [], [2, 4])], [2, 4], {"weights": np.ones(4, "f")}
    )
    net.layer("Eltwise", "y", [scaled, bias], [2, 4], operation="sum", coeff="1,2")

    path = checked(rewrite, net.save(rewrite.new_folder()), "explicit-broadcast").path

    assert list(np.fromfile(path.with_suffix(".bin"), np.float32)) == [1] * 4 + [1, 2, 3, 4] * 2
    assert ir.layers(path)["scaled"].find("blobs/weights").get("offset") == "0"


@pytest.mark.parametrize(
    ("old", "new", "reason"), [('"sub"/>', '"sub" coeff="1,2"/>', "coeff"), ("FP32", "I32", "floating point")]
)
def test_a_sub_that_power_cannot_express_is_left(rewrite, old, new, reason):
    result = rewrite(ir.edited(SUB, rewrite.new_folder(), old, new))
    assert result.ops["Eltwise(sub)"] == 1
    assert reason in result.reasons


def test_a_wrong_rewrite_is_caught(rewrite, monkeypatch):
    monkeypatch.setattr(LegacyBuilder, "negate", lambda self, value, like, name: value)
    assert rewrite(SUB).withdrawn == {"decompose-sub"}

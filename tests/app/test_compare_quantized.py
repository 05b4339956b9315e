"""`compare` on its main use: a float model against what onnxruntime's quantizer makes of it."""

import json
import re

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.harness import onnx_model

SHAPE = (1, 8, 12, 12)
BLOCKS = 4
FORMS = {
    "QDQ": {},
    "QDQ that keeps Relu": {"extra_options": {"ActivationSymmetric": True}},
    "QOperator": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8},
}


class Calibration(CalibrationDataReader):
    def __init__(self):
        self._draws = iter(np.random.default_rng(1).random((16, *SHAPE), np.float32))

    def get_next(self):
        return next(({"t0": draw} for draw in self._draws), None)


def network(spoilt_block):
    """One huge weight, of a channel that the Relu cuts off, leaves no steps for the block's other weights."""
    blocks = (f"[conv{n}] c{n} = Conv(t{n}, w{n})  [relu{n}] t{n + 1} = Relu(c{n})" for n in range(BLOCKS))
    model = onnx_model(f"""g (float{list(SHAPE)} t0) => (float{list(SHAPE)} y) {{
        {"  ".join(blocks)}  [sum] s = Add(t{BLOCKS}, t{BLOCKS})  [pool] y = MaxPool<kernel_shape = [1, 1]>(s) }}""")
    for block, weights in enumerate(np.random.default_rng(0).normal(0.15, 0.3, (BLOCKS, 8, 8, 1, 1))):
        if block == spoilt_block:
            weights[0] = -200
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), f"w{block}"))
    return model


def compared(folder, form, spoilt_block, order=("float.onnx", "int8.onnx")):
    onnx.save(network(spoilt_block), folder / "float.onnx")
    quantize_static(folder / "float.onnx", folder / "int8.onnx", Calibration(), **FORMS[form])
    words = ["compare", *(folder / name for name in order), "--report", folder / "r.json"]
    return CliRunner().invoke(cli, list(map(str, words))), json.loads((folder / "r.json").read_text())


@pytest.mark.parametrize("form", FORMS)
def test_the_layer_at_fault_is_named_and_no_earlier_one(tmp_path, form):
    done, found = compared(tmp_path, form, spoilt_block=2)
    assert (done.exit_code, found["first_wrong"]) == (1, "t3")
    assert re.search(r"error jumps at Conv 'conv2', from \d(\.\d+)?% to 100%", done.output), done.output
    assert not re.search("conv[01]", done.output)
    assert "Compared 6 tensors. 4 more had no partner." in done.output
    assert [pair["rms_error"] < 0.05 for pair in found["tensors"]] == [True, True, False, False, False, False]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("order", [("float.onnx", "int8.onnx"), ("int8.onnx", "float.onnx")], ids=["float", "int8"])
def test_a_good_quantization_is_close(tmp_path, form, order):
    done, found = compared(tmp_path, form, None, order)
    assert (done.exit_code, found["verdict"], len(found["tensors"]) >= 6) == (0, "close", True), done.output

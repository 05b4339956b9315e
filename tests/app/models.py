"""Small models to send."""

import io
import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = (EXAMPLES / "standardize.onnx").read_bytes()


def graph():
    return json.loads((EXAMPLES / "standardize.graph.json").read_text())


def from_text(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')


# Verifying it takes for ever, which holds a job in `running` for as long as a test needs.
ENDLESS = from_text("""
    endless (float[2,3] x) => (float[2,3] y) <float[3] c = {1, 2, 3}, int64 trips = {4000000000000}, bool go = {1}> {
      start = Sub(x, c)
      y = Loop(trips, go, start) <body = step (int64 i, bool again, float[2,3] v) => (bool more, float[2,3] w) {
        more = Identity(again)
        w = Sin(v) }> }
""").SerializeToString()


def with_external_data(location="weights.bin"):
    """A model, and the bytes of the weights that it refers to."""
    weights = np.random.default_rng(0).standard_normal((64, 64), dtype=np.float32)
    model = from_text("g (float[2,64] x) => (float[2,64] y) <float[1] c = {3}> { h = MatMul(x, w) y = Sub(h, c) }")
    model.graph.initializer.append(external_tensor("w", weights.shape, location))
    return model.SerializeToString(), weights.tobytes()


def external_tensor(name, shape, location):
    tensor = onnx.TensorProto(
        name=name, data_type=onnx.TensorProto.FLOAT, dims=shape, data_location=onnx.TensorProto.EXTERNAL
    )
    tensor.external_data.add(key="location", value=location)
    return tensor


def stored_weights(model_path):
    """The bytes of `w`, found as any ONNX reader would find them."""
    [tensor] = [tensor for tensor in onnx.load(model_path).graph.initializer if tensor.name == "w"]
    return tensor.raw_data


def op_types(model_bytes):
    return [node.op_type for node in onnx.load_from_string(model_bytes).graph.node]


def sample(seed=0):
    buffer = io.BytesIO()
    np.savez(buffer, image=np.random.default_rng(seed).random((2, 4, 4, 3), dtype=np.float32))
    return buffer.getvalue()


def with_two_files_of_one_name():
    """A model whose weights lie in a/w.bin and b/w.bin, and each file's bytes."""
    model = from_text("g (float[2] x) => (float[2] y) { h = Mul(x, w) y = Sub(h, v) }")
    model.graph.initializer.extend([external_tensor("w", [2], "a/w.bin"), external_tensor("v", [2], "b/w.bin")])
    return model.SerializeToString(), {"a/w.bin": np.float32([1, 2]).tobytes(), "b/w.bin": np.float32([5, 7]).tobytes()}

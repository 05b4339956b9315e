"""Rules that replace a composite ONNX op by the simpler ops that define it."""

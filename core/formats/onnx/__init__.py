"""ONNX files, run in onnxruntime."""

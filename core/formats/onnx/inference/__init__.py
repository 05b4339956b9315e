"""Infers an ONNX model's types and shapes, node by node."""

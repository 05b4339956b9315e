"""Generates ONNX models: each rule's pattern and its near misses among random neighbours, in bodies and functions."""

from bench.differential.onnx.along_axes import generate_along_axes
from bench.differential.onnx.cases import generate
from bench.differential.onnx.runtime import ends, load, show, why_invalid, with_outputs
from bench.differential.subject import Subject

SUBJECT = Subject("onnx", generate, load, generate_along_axes, ends, with_outputs, why_invalid=why_invalid, show=show)

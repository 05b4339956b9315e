"""Generates ONNX models: each rule's pattern and its near misses among random neighbours, in bodies and functions."""

from bench.differential.onnx.cases import generate
from bench.differential.onnx.runtime import load, show, why_invalid
from bench.differential.subject import Subject

SUBJECT = Subject("onnx", generate, load, why_invalid, show)

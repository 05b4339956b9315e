"""Importing this pays, once, for every import that a job may need."""

from pkgutil import resolve_name

import onnx

import core.formats.onnx.reference
import core.formats.tflite.run
import core.pipeline  # noqa: F401
from core.formats.detect import READERS

onnx.defs.has("Add")  # The first question has ONNX register all its ops.
for _, reader in READERS:
    resolve_name(reader)

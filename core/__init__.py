"""Reads, rewrites and verifies models. Internal: the product's interface is the CLI and HTTP."""

import os

# onnxruntime reads this once, on import, and otherwise reports usage to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

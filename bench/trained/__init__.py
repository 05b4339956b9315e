"""Trained models on the vendors' emulators. It imports nothing of the product, so that it can judge it."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

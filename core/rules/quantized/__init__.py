"""Rules that keep the arithmetic of a quantized model in integers."""

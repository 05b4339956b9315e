"""Rules that keep a float32 model within the range of a device that computes in float16."""

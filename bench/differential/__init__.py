"""A differential fuzzer: rewrites generated models, and compares each with its original in the runtime."""

"""It edits the model's interface, as cutting and pinning do, so it is carried out with those, before any rule."""

from core.engine.rule import ONNX, Example, Rule

freeze_weights = Rule(
    "freeze-weights",
    "Weights that are also listed as inputs become constants. A caller can then no longer replace them.",
    propose=None,
    formats=ONNX,
    floats_only=True,
    examples=(Example("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Mul(x, w) }"),),
)

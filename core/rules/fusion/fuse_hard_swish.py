import math

from core.engine.context import Context
from core.engine.patterns import Anything, of
from core.engine.rule import ONNX, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace

_FIRST_OPSET = 14
_X = Anything()
_CLIPPED = of(Operation.CLIP, _X + 3)
_GATE = _CLIPPED / 6
_SPELT_OUT = _GATE | _X * _CLIPPED / 6
_GATED = _X * of("HardSigmoid", _X)


@rule(
    "fuse-hard-swish",
    "`x * clip(x + 3, 0, 6) / 6` becomes HardSwish from opset 14 on, and `x * HardSigmoid(x)` before it.",
    on=("Clip", "HardSigmoid"),
    stage=Stage.FUSE,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["x[2, 3] * Clip(x + 3, 0, 6) / 6", "x[2, 3] * (Clip(x + 3, 0, 6) / 6)"],
)
def fuse_hard_swish(node: Node, ctx: Context) -> Replace | None:
    if node.output.dtype != "float32":
        return None
    if node.op == "HardSigmoid":
        return _from_hard_sigmoid(node, ctx)
    found = _SPELT_OUT.match_after(node, ctx.ops, most_steps=2) if ctx.ops.clip_bounds(node) == (0, 6) else None
    if found is None:
        return None
    gate = ctx.build.op("HardSigmoid", [found[_X]], f"{node.name}/HardSigmoid", alpha=1 / 6, beta=0.5)
    if _GATE in found:
        return Replace([gate], "Fused into HardSigmoid", at=found.last)
    gated = ctx.build.op("Mul", [found[_X], gate], f"{found.last.name}/Mul")
    return Replace([gated], "Fused into HardSigmoid and Mul", at=found.last)


def _from_hard_sigmoid(node: Node, ctx: Context) -> Replace | None:
    alpha, beta = node.attrs.get("alpha", 0.2), node.attrs.get("beta", 0.5)
    is_swish = isinstance(alpha, float) and math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5
    found = _GATED.match_after(node, ctx.ops, most_steps=1) if is_swish and ctx.ops.has_opset(_FIRST_OPSET) else None
    if found is None:
        return None
    fused = ctx.build.op("HardSwish", [found[_X]], f"{found.last.name}/HardSwish")
    return Replace([fused], "Fused into HardSwish", at=found.last)

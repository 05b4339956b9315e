import math

from core.engine.context import Context
from core.engine.patterns import Anything, of, product
from core.engine.rule import ONNX, Example, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Declined, NeedsOpset, Replace

_FIRST_OPSET = 20
GELU_OPERAND = Anything()
_ERF = of(Operation.ERF, GELU_OPERAND / math.sqrt(2))
_TANH = of(Operation.TANH, math.sqrt(2 / math.pi) * (GELU_OPERAND + 0.044715 * GELU_OPERAND**3))
GELU = product(GELU_OPERAND, 1 + (_ERF | _TANH), 0.5)
_ERF_EXAMPLE = "x[2, 3] * (1 + erf(x / 1.4142135)) * 0.5"


@rule(
    "fuse-gelu",
    "The Erf and Tanh spellings of Gelu become Gelu, from opset 20 on.",
    on=(Operation.ERF, Operation.TANH),
    stage=Stage.FUSE,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[Example(_ERF_EXAMPLE, 20), Example("0.5 * x[2, 3] * (1 + tanh(0.7978846 * (x + 0.044715 * x**3)))", 20)],
)
def fuse_gelu(node: Node, ctx: Context) -> Replace | None:
    return _fuse(node, ctx) if ctx.ops.has_opset(_FIRST_OPSET) else None


@rule(
    "erf-to-gelu",
    "The Erf spelling of Gelu becomes Gelu, and the opset is raised to 20 for it.",
    on=Operation.ERF,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[_ERF_EXAMPLE],
)
def erf_to_gelu(node: Node, ctx: Context) -> Replace | None:
    return _fuse(node, ctx)


def _fuse(node: Node, ctx: Context) -> Replace | None:
    if (found := GELU.match_after(node, ctx.ops, most_steps=3)) is None:
        return None
    last = found.last
    check_precision(last.output)
    if not ctx.ops.has_opset(_FIRST_OPSET):
        raise NeedsOpset(_FIRST_OPSET)
    gelu = ctx.build.op(
        "Gelu", [found[GELU_OPERAND]], f"{last.name}/Gelu", last, approximate="tanh" if _TANH in found else None
    )
    return Replace([gelu], f"Fused the pattern around {node.op} into Gelu", at=last)


def check_precision(result: Value) -> None:
    if result.dtype == "float64":
        raise Declined("Gelu is defined with float32 constants, so it is less exact than this pattern in float64")

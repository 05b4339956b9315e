from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import Bound
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.functions import SHOWN, function_ending_in
from core.rules.helpers.ramps import as_ramps


@rule(
    "interpolate-function",
    "Any function of each element of a 16-bit tensor, in one operator or between DEQUANTIZE and QUANTIZE, becomes "
    "three 1x1 convolutions that stay within one step of it.",
    on=SHOWN,
    formats=TFLITE,
    after=("quantize-float-island", "replace-div-by-constant"),
    bound=Bound(steps=1),
    examples=['quantize(elu(dequantize(quantize(x[2, 3], 0.0001, dtype="int16"))), 0.0001, dtype="int16")'],
    floats_only=True,
)
def interpolate_function(node: Node, ctx: Context) -> Replace | None:
    function = function_ending_in(node, ctx)
    if function is None or "int16" not in (function.source.dtype, function.result.dtype):
        return None
    result, pieces = as_ramps(function, 1, node.name, ctx)
    return Replace([result], f"Followed {function} with {pieces} straight pieces")

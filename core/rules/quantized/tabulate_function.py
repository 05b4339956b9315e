from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.functions import SHOWN, function_ending_in
from core.rules.helpers.ramps import as_ramps


@rule(
    "tabulate-function",
    "Any function of each element of an 8-bit tensor, in one operator or between DEQUANTIZE and QUANTIZE, becomes "
    "three 1x1 convolutions that give the same integer for each of the 256.",
    on=SHOWN,
    formats=TFLITE,
    after=("quantize-float-island", "requantize-directly", "replace-div-by-constant"),
    examples=[
        "quantize(sin(dequantize(quantize(x[2, 3], 0.03)) * 2), 0.01)",
        "SQRT(quantize(abs(x[2, 3]), 0.03), scale=0.02)",
    ],
    floats_only=True,
)
def tabulate_function(node: Node, ctx: Context) -> Replace | None:
    function = function_ending_in(node, ctx)
    if function is None or "int16" in (function.source.dtype, function.result.dtype):
        return None
    result, pieces = as_ramps(function, 0, node.name, ctx)
    return Replace([result], f"Computed the table of {function} from {pieces} straight pieces")

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.builder import Attribute
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.formula import Formula, only_first_result, sizes_of

_DEFAULTS: dict[str, dict[str, Attribute]] = {
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LayerNormalization": {"axis": -1, "epsilon": 1e-5},
}


@rule(
    "state-defaults",
    "HardSigmoid and LayerNormalization state the attributes that they left out, and a Conv its SAME padding.",
    on=(*_DEFAULTS, "Conv"),
    formats=ONNX,
    floats_only=True,
    examples=[
        "LayerNormalization(HardSigmoid(x[2, 3]), w[3])",
        "Conv(x[1, 2, 9], w[3, 2, 4], auto_pad='SAME_LOWER', strides=[2])",
    ],
)
def state_defaults(node: Node, ctx: Context) -> Replace | None:
    if node.op == "Conv":
        stated = _padding(node) if node.attrs.get("auto_pad") in (b"SAME_UPPER", b"SAME_LOWER") else {}
    else:
        stated = {name: default for name, default in _DEFAULTS[node.op].items() if name not in node.attrs}
    if not stated:
        return None
    result = Formula(node, ctx)(node.op, *node.inputs, **node.attrs | stated)
    return Replace([result, *only_first_result(node)], f"Stated its {' and '.join(stated)}")


def _padding(conv: Node) -> dict[str, Attribute]:
    kernel = sizes_of(conv.operands[1])[2:]
    sizes = sizes_of(conv.operands[0], *range(2, 2 + len(kernel)))
    strides, dilations = (conv.attrs.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    totals = [
        max(0, (size - 1) // stride * stride + (taps - 1) * dilation + 1 - size)
        for size, taps, stride, dilation in zip(sizes, kernel, strides, dilations, strict=True)
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return {"pads": less + more if conv.attrs["auto_pad"] == b"SAME_UPPER" else more + less, "auto_pad": None}

from collections.abc import Callable, Mapping
from typing import Any

from core.engine.context import Context
from core.engine.rule import ONNX, Example, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, Value
from core.graph.proposals import Replace
from core.rules.helpers.formula import Formula

_SELU_ALPHA, _SELU_GAMMA = 1.67326319217681884765625, 1.05070102214813232421875
_FORMULAS: dict[str, Callable[[Formula, Value, Mapping[str, Any]], Value]] = {
    "Celu": lambda f, x, given: f("Mul", f("Elu", f("Div", x, given.get("alpha", 1))), given.get("alpha", 1)),
    "HardSwish": lambda f, x, _: f("Mul", x, f("HardSigmoid", x, alpha=1 / 6, beta=0.5)),
    "Mish": lambda f, x, _: f("Mul", x, f("Tanh", f("Softplus", x))),
    "Selu": lambda f, x, given: f(
        "Mul", f("Elu", x, alpha=given.get("alpha", _SELU_ALPHA)), given.get("gamma", _SELU_GAMMA)
    ),
    "Softsign": lambda f, x, _: f("Div", x, f("Add", f("Abs", x), 1)),
    "Swish": lambda f, x, given: f(
        "Mul", x, f("Sigmoid", x if given.get("alpha", 1) == 1 else f("Mul", x, given["alpha"]))
    ),
}


@rule(
    "spell-out-activation",
    "Celu, HardSwish, Mish, Selu, Softsign and Swish become the simpler ops that define them.",
    on=_FORMULAS,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    undoes=("fuse-hard-swish",),
    examples=[
        Example("Mish(x[2, 3])", 18),
        "Celu(x[2, 3], alpha=0.5) + HardSwish(x) + Selu(x) + Softsign(x)",
        Example("Swish(x[2, 3], alpha=1.5)", 24),
    ],
)
def spell_out_activation(node: Node, ctx: Context) -> Replace:
    return Replace([_FORMULAS[node.op](Formula(node, ctx), node.operands[0], node.attrs)], f"Spelled {node.op} out")

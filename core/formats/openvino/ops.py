"""What is known of the layer types of IR 10 and 11."""

from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.shapes import Broadcast, BroadcastRule

CUSTOM = "custom"
RULE = "auto_broadcast"
AXIS = "auto_broadcast.auto_broadcast_axis"
RULES = {"explicit": BroadcastRule.NONE} | {str(rule): rule for rule in BroadcastRule}

WITH_BROADCAST_RULE = {
    "Add": Operation.ADD,
    "Subtract": Operation.SUB,
    "Multiply": Operation.MUL,
    "Divide": Operation.DIV,
    "Power": Operation.POW,
    "Maximum": Operation.MAX,
    "Minimum": Operation.MIN,
    "SquaredDifference": Operation.SQUARED_DIFFERENCE,
    "Select": Operation.SELECT,
    **dict.fromkeys(
        (
            *("Mod", "FloorMod", "Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"),
            *("LogicalAnd", "LogicalOr", "LogicalXor", "Xor"),
            *("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseLeftShift", "BitwiseRightShift"),
        ),
        Operation.DISCRETE,
    ),
}
PRELU = ("PReLU", "PRelu")
RESHAPING = ("Reshape", "Squeeze", "Unsqueeze")
RANDOM = ("RandomUniform", "Multinomial")
STATEFUL = ("Assign", "ReadValue", "PagedAttentionExtension")
POINTWISE = (
    *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseNot", "Ceiling", "Clamp", "Convert"),
    *("ConvertLike", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HSigmoid", "HSwish"),
    *("IsFinite", "IsInf", "IsNaN", "Log", "LogicalNot", "Mish", "Negative", "ReLU", "Relu", "Round", "Selu"),
    *("Sigmoid", "Sign", "Sin", "Sinh", "SoftPlus", "SoftSign", "Sqrt", "Swish", "Tan", "Tanh"),
)
KEEP_SHAPE = (*POINTWISE, "LogSoftmax", "MVN", "SoftMax", "Softmax", *PRELU)


def states_rule(node: Node) -> bool:
    return not node.domain and node.op in WITH_BROADCAST_RULE


def rule_name(node: Node) -> str:
    return str(node.attrs.get(RULE, "numpy")).strip().lower()


def stated_broadcast(node: Node) -> Broadcast:
    rule = RULES[rule_name(node)]
    # Without the attribute, OpenVINO's reader takes the axis to be 0.
    return Broadcast(rule, int(node.attrs.get(AXIS, 0))) if rule is BroadcastRule.PDPD else Broadcast(rule)


def may_differ_from_numpy(node: Node) -> bool:
    """Whether a pdpd axis may put an operand elsewhere than the numpy rule would."""
    if not states_rule(node) or (axis := stated_broadcast(node).axis) == -1:
        return False
    rank = node.output.rank
    return any(v.rank is None or rank is None or v.rank not in (0, rank - axis) for v in node.operands[1:]) or (
        node.op == "Select"
    )


def can_disable_broadcast(node: Node) -> bool:
    """The CPU plugin gives a constant of one element the shape [1], and then refuses it under the rule none."""
    return node.output.shape is None or any(dim != 1 for dim in node.output.shape)

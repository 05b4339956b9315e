from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node, Value
from core.graph.operations import BROADCASTING
from core.graph.proposals import Rewire
from core.rules.helpers.views import copied


@rule(
    "separate-operands",
    "An operator that reads one tensor on several ports reads it through a RESHAPE on all but the first.",
    on=(*BROADCASTING, "ATAN2", "PACK"),
    formats=TFLITE,
    examples=["x[2, 3] - x"],
)
def separate_operands(node: Node, ctx: Context) -> Rewire | None:
    latest: dict[Value, Value] = {}
    copies = {}
    for port, value in enumerate(node.operands):
        if value in node.operands[:port] and not value.constant:
            # Each reads the one before, or the editor would share them.
            latest[value] = copies[port] = copied(latest.get(value, value), node, ctx)
    return Rewire("Read the repeated operand through a reshape", copies) if copies else None

from core.engine.context import Context
from core.engine.rule import ONNX, Stage, rule
from core.graph.contents import uniform_number
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.proposals import Rewire
from core.graph.roles import Role

_STATE_PORTS = {"LSTM": (5, 6), "GRU": (5,), "RNN": (5,)}


@rule(
    "drop-zero-states",
    "A recurrent layer loses an initial state of zeros, which is its default, and the nodes that compute it.",
    on=_STATE_PORTS.keys(),
    stage=Stage.CLEAN_UP,
    formats=ONNX,
    floats_only=True,
    examples=["GRU(x[5, 2, 3], w[1, 12, 3], w2[1, 12, 4], None, None, broadcast(0, [1, 2, 4]), hidden_size=4)"],
)
def drop_zero_states(node: Node, ctx: Context) -> Rewire | None:
    ports = [port for port in _STATE_PORTS[node.op] if _is_zero(node.input(port), ctx.ops)]
    return Rewire("Left out the initial state, which is zero", dict.fromkeys(ports)) if ports else None


def _is_zero(value: Value | None, ops: Dialect) -> bool:
    while value and value.producer and ops.has_role(value.producer, Role.REARRANGES):
        value = value.producer.input(0)
    return value is not None and (ops.filler(value.producer) if value.producer else uniform_number(value)) == 0

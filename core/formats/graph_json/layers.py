"""The layer types that graph JSON knows, and their parameters."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator

from core.base.errors import unknown_name
from core.formats.graph_json.schema import Dimension
from core.graph.operations import Operation
from core.graph.shapes import Broadcast, BroadcastRule

KNOWN_TYPES = {name.lower(): name for name in ("Input", "Const", "Output", "Eltwise", "Power", "Reshape", "Broadcast")}

GIVE_TRUTH = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "and", "or", "xor")
OPERATIONS = {
    "sum": Operation.ADD,
    "sub": Operation.SUB,
    "mul": Operation.MUL,
    "div": Operation.DIV,
    "max": Operation.MAX,
    "min": Operation.MIN,
    "pow": Operation.POW,
    "prelu": Operation.PRELU,
    "squared_diff": Operation.SQUARED_DIFFERENCE,
    **dict.fromkeys(GIVE_TRUTH, Operation.DISCRETE),
}
TAKE_MANY = ("sum", "mul", "max", "min", "and", "or", "xor")


@dataclass
class Record:
    """A layer as it stands in the file, and the edges into it."""

    layer: dict[str, Any]
    edges: dict[int, tuple[int, dict[str, Any]]] = field(default_factory=dict)
    """By port: the edge's position in the file, and the edge."""


def _operation(text: str) -> str:
    name = text.strip().lower()
    if name not in OPERATIONS:
        raise ValueError(unknown_name("operation", text, OPERATIONS))
    return name


def _rule(text: Any) -> BroadcastRule:
    name = "numpy" if text is None else str(text).strip().lower()
    name = "none" if name == "explicit" else name  # OpenVINO's other word for it.
    if name not in list(BroadcastRule):
        raise ValueError(unknown_name("broadcast rule", str(text), map(str, BroadcastRule)))
    return BroadcastRule(name)


class EltwiseParams(BaseModel):
    operation: Annotated[str, AfterValidator(_operation)]
    auto_broadcast: Annotated[BroadcastRule, BeforeValidator(_rule)] = BroadcastRule.NUMPY
    axis: int | None = None

    @property
    def broadcast(self) -> Broadcast:
        return Broadcast(self.auto_broadcast, -1 if self.axis is None else self.axis)


class PowerParams(BaseModel):
    power: int | float = 1
    scale: int | float = 1
    shift: int | float = 0


class ShapeParams(BaseModel):
    shape: list[Dimension]


PARAMS: dict[str, type[BaseModel]] = {
    "Eltwise": EltwiseParams,
    "Power": PowerParams,
    "Reshape": ShapeParams,
    "Broadcast": ShapeParams,
}

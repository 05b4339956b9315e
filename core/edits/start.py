"""`start_at`: makes inner tensors the inputs."""

from collections.abc import Callable, Sequence

from core.base.errors import InvalidOptionsError
from core.edits.interface import check_typed, inputs_before
from core.engine.history import History
from core.graph.graph import Value
from core.graph.model import Model

_MOST_NAMES = 5


def start_at(model: Model, starts: Sequence[Value], history: History, fold: Callable[[], None] | None) -> list[str]:
    """Keeps the outputs that follow from the starts. Returns warnings."""
    check_typed([value for value in starts if value.dtype is None or value.shape is None], "start_at", "input")
    main, later = model.main, set[Value]()
    for node in main.ordered():
        if any(value in later or value in starts for value in node.reads()):
            later.update(value for value in node.outputs if value not in starts)
    outputs = [value for value in main.outputs if value in later]
    if not outputs:
        raise InvalidOptionsError(f"`start_at`: no output is computed from {_names(starts)}. Choose an earlier tensor.")
    dropped, replaced = [value for value in main.outputs if value not in later], inputs_before(starts)
    history.start(starts, outputs)
    if fold:
        fold()
    history.drop_inputs([value for value in replaced if value.graph and not value.uses])
    warnings = [f"The outputs {_names(dropped)} come before the start, and are left out."] if dropped else []
    if still_read := [value for value in replaced if value in main.inputs]:
        warnings.append(
            f"The model still takes {_names(still_read)}, since a path from there goes past `start_at`. "
            f"To end that, start at {_names(_crossing(model, starts, later, still_read))} too."
        )
    return warnings


def _crossing(model: Model, starts: Sequence[Value], later: set[Value], inputs: Sequence[Value]) -> list[Value]:
    """The values from those inputs that the part after the start reads."""
    earlier = set(inputs)
    nodes = model.main.ordered()
    for node in nodes:
        if later.isdisjoint(node.outputs) and not earlier.isdisjoint(node.reads()):
            earlier.update(node.outputs)
    read = (value for node in nodes if not later.isdisjoint(node.outputs) for value in node.reads())
    return [value for value in dict.fromkeys(read) if value in earlier]


def _names(values: Sequence[Value]) -> str:
    more = f" and {len(values) - _MOST_NAMES} more" if len(values) > _MOST_NAMES else ""
    return ", ".join(repr(value.name) for value in values[:_MOST_NAMES]) + more

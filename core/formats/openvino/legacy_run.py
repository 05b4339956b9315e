"""Runs the few layers of old IR that the passes touch, in NumPy. No runtime reads that format any more."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from core.formats.openvino.legacy_dialect import operation_of
from core.graph.graph import Node
from core.graph.model import Feeds, Fragment, RunError
from core.graph.proposals import Declined
from core.graph.tensor import Array

RUNTIME = f"numpy {np.__version__}"

_ELTWISE: dict[str, Callable[[Array, Array], Any]] = {
    "sum": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "prod": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "pow": np.power,
    "floor_mod": np.mod,
    "squared_diff": lambda a, b: np.square(a - b),
    **{name: getattr(np, name) for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")},
    **{name: getattr(np, name) for name in ("logical_and", "logical_or", "logical_xor")},
}


class LegacySession:
    def __init__(self, fragment: Fragment) -> None:
        self._fragment = fragment

    def run(self, feeds: Feeds) -> dict[str, Any]:
        return _run_fragment(self._fragment, feeds)


def _run_fragment(fragment: Fragment, feeds: Feeds) -> dict[str, Array]:
    try:
        arrays = {value: value.constant.array() for value in fragment.constants if value.constant}
        arrays |= {value: feeds[value.name] for value in fragment.inputs}
        for node in fragment.nodes:
            operands = [arrays[value] for value in node.operands]
            with np.errstate(all="ignore"):
                result = np.asarray(_evaluate(node, operands)).astype(operands[0].dtype)
            if result.shape != node.output.shape:
                raise RunError(f"{node.op} {node.name!r} gives {list(result.shape)}, which its port does not state")
            arrays[node.output] = result
        return {value.name: arrays[value] for value in fragment.outputs}
    except (ValueError, TypeError, LookupError, Declined) as error:
        raise RunError(str(error)) from error


def _evaluate(node: Node, operands: list[Array]) -> Any:
    first, attrs = operands[0], node.attrs
    if node.op == "Eltwise":
        if attrs.get("coeff") and operation_of(node) == "sum":
            operands = [float(k) * operand for k, operand in zip(attrs["coeff"].split(","), operands, strict=True)]
        return reduce(_ELTWISE[operation_of(node)], operands)
    if node.op == "Power":
        return (float(attrs["shift"]) + float(attrs["scale"]) * first) ** float(attrs["power"])
    if node.op == "Reshape":
        dims = operands[1].tolist() if len(operands) > 1 else attrs["dim"].split(",")
        return first.reshape([int(dim) or first.shape[axis] for axis, dim in enumerate(dims)])
    if node.op == "Tile":
        return np.concatenate([first] * int(attrs["tiles"]), int(attrs["axis"]))
    raise RunError(f"the layer type {node.op!r} of old IR cannot be run")

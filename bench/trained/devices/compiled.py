"""What a vendor's compiler made of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Tensors = dict[str, Any]
PLACEMENT_FILE = "placement.json"


@dataclass(frozen=True)
class Compiled:
    is_whole: bool
    on_cpu: dict[str, int]
    """How many nodes of each op the device does not take."""
    run: Callable[[list[Tensors]], list[Tensors]]

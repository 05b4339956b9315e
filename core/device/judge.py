"""Who says whether the device takes a model: its compiler, or else the profile."""

from dataclasses import dataclass
from typing import Protocol

from core.graph.model import Model
from core.report.model import DeviceState, Violation


@dataclass(frozen=True)
class Assessment:
    state: DeviceState
    violations: list[Violation]
    """Empty exactly when the status is `whole`."""
    warnings: tuple[str, ...] = ()


class Judge(Protocol):
    def assess(self, model: Model) -> Assessment:
        """The model as it now is in memory."""

    def takes_whole(self, model: Model) -> bool:
        """Spares the work of finding out what is at fault."""

"""How a device takes a model, by its compiler's word or by the profile's forecast."""

from dataclasses import dataclass

from core.report.model import DeviceState, Violation


@dataclass(frozen=True)
class Assessment:
    state: DeviceState
    violations: list[Violation]
    """Empty exactly when the status is `whole`."""

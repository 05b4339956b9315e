"""What a compiler says about a model."""

from dataclasses import dataclass

from core.report.model import DeviceStatus

TOLERANCE = 0.02
"""How far the device's results may be from the CPU's, as a share of an output's largest magnitude."""


@dataclass(frozen=True)
class Refusal:
    """A node that stays off the device. With no `tensor` and no `node`, it may stand for several of its op."""

    op: str
    reason: str = ""
    tensor: str | None = None
    """A tensor that the node writes."""
    node: str | None = None


@dataclass(frozen=True)
class Answer:
    partitions: int = 0
    refusals: tuple[Refusal, ...] = ()
    error: str | None = None
    """Why nothing was compiled."""
    crashed: bool = False
    hung: bool = False
    cycles: int | None = None
    memory_bytes: int | None = None
    relative_error: float | None = None
    """Against the CPU, where the compiled model can run here."""
    full_range_error: float | None = None
    """The same for a quantized model whose inputs take every value of their type."""

    @property
    def is_wrong(self) -> bool:
        return (self.relative_error or 0) > TOLERANCE

    @property
    def status(self) -> DeviceStatus:
        if self.crashed or self.hung:
            return "crashed"
        if self.error or (self.refusals and not self.partitions):
            return "refused"
        if self.refusals or self.partitions > 1:
            return "split"
        return "wrong" if self.is_wrong else "whole"

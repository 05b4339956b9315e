"""What `compare` says of two models."""

from typing import Literal

from pydantic import Field

from core.change import FormatName, Record


class TensorPair(Record):
    """A tensor that both models compute, over all runs. Quantized ones are compared as the numbers they stand for."""

    name: str
    op: str = Field(description="Of the node that gives it in the first model.")
    is_output: bool
    agrees: bool = Field(description="Whether it is within the tolerance.")
    max_abs_error: float | Literal["Infinity"]
    relative_error: float | Literal["Infinity"] = Field(description="As a share of its largest magnitude.")
    cosine_similarity: float | None = Field(description="The lowest of the runs. Null where either is all zeros.")
    fault: str | None = Field(default=None, description="A difference that is no matter of degree, such as of shape.")


class NodeDifference(Record):
    graph: str
    name: str
    op: str
    what: list[str] = Field(default=[], description="For a changed node: `op`, `attributes`, `inputs` or `weights`.")


class Comparison(Record):
    """Two models of one format, tensor by tensor and node by node. Both are paired by name."""

    version: int = 1
    model: str
    other: str
    format: FormatName
    verdict: Literal["identical", "close", "different", "inconclusive"]
    reason: str | None = None
    runtime: str | None = None
    runs: int = 0
    first_wrong: str | None = Field(default=None, description="The first tensor that does not agree.")
    tensors: list[TensorPair] = Field(default=[], description="In the first model's running order.")
    added: list[NodeDifference] = []
    removed: list[NodeDifference] = []
    changed: list[NodeDifference] = []
    warnings: list[str] = []

    @property
    def differs(self) -> bool:
        """Where they could not be run, their nodes decide."""
        has_other_nodes = bool(self.added or self.removed or self.changed)
        return self.verdict == "different" or (self.verdict == "inconclusive" and has_other_nodes)

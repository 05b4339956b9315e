"""What `inspect` says of a model."""

from pydantic import BaseModel, Field

from core.change import Dims, FormatName


class TensorInfo(BaseModel):
    name: str
    graph: str = Field(description="`main`, or for a model with several signatures the graph that it belongs to.")
    dtype: str | None = Field(description="NumPy's name. Null for what is no tensor, or of no known type.")
    shape: Dims | None = Field(description="A dimension is a number, a name or null. Null if the rank is not known.")


class Broadcasts(BaseModel):
    """Counts of elementwise nodes."""

    elementwise: int = Field(description="Those with two operands or more.")
    implicit: int = Field(description="Those whose operands are not known to have one shape.")
    rank_mismatches: int = Field(description="Of those, the ones whose operands differ in rank.")
    undecided: int = Field(description="Those with an operand whose rank cannot be known.")


class Description(BaseModel):
    """A model's interface and what it is made of. Counts take in subgraphs and leave out constants."""

    version: int = 1
    format: FormatName
    bytes: int = Field(description="Of the model and its companions.")
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    nodes: int
    ops: dict[str, int] = Field(description="Most frequent first.")
    broadcasts: Broadcasts
    warnings: list[str] = []

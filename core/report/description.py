"""What `inspect` says of a model."""

from pydantic import BaseModel, Field

from core.base.change import Dims, FormatName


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


class Quantized(BaseModel):
    weights: dict[str, int] = Field(description="Parameters by the type that they are stored in.")
    activations: dict[str, int] = Field(description="Computed tensors that are quantized, by type.")
    per_channel: bool = Field(description="Whether any tensor has several scales.")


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
    opset: int | None = Field(default=None, description="For ONNX.")
    producer: str | None = Field(default=None, description="The tool that wrote the file, if it says.")
    parameters: int | None = Field(default=None, description="Stored numbers, without sizes, indices and scales.")
    multiply_accumulates: int | None = Field(
        default=None, description="Of convolutions, matrix products and recurrent layers. A dynamic batch counts as 1."
    )
    uncounted_nodes: int = Field(
        default=0, description="Such nodes with other dynamic sizes, or in a body, and Einsum and fused attention."
    )
    quantization: Quantized | None = None
    warnings: list[str] = []

"""Graph JSON, as users write and store it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt


def _number_if_digits(dim: Any) -> Any:
    if isinstance(dim, bool):
        raise ValueError("a dimension is a number, a name or null")
    # "3" is a size that somebody quoted, and would otherwise pass for a dimension's name.
    return int(dim) if isinstance(dim, str) and dim.strip().removeprefix("-").isdecimal() else dim


Dimension = Annotated[int | str | None, BeforeValidator(_number_if_digits)]


class _OpenRecord(BaseModel):
    model_config = ConfigDict(extra="allow", ser_json_inf_nan="strings")


class Layer(_OpenRecord):
    """An operation, input, constant or output. Unknown types and extra fields pass through."""

    name: str = Field(min_length=1)
    type: str = Field(min_length=1, examples=["Input", "Const", "Eltwise", "Power", "Reshape", "Broadcast", "Output"])
    params: dict[str, Any] | None = None
    shape: list[Dimension] | None = Field(None, description="Of its output. A dimension is a number, a name or null.")
    output_shapes: list[list[Dimension] | None] | None = Field(None, description="For a layer with several outputs.")
    dtype: str | None = Field(None, description="A NumPy type name. An Input or Const defaults to `float32`.")
    data: Any = Field(None, description="A Const's values, flat or nested.")


class Edge(_OpenRecord):
    """Carries one layer's output to another layer's input."""

    from_layer: str
    to_layer: str
    from_port: NonNegativeInt = 0
    to_port: NonNegativeInt = 0
    new_shape: list[Dimension] | None = Field(
        None, description="The shape in which the reader sees the tensor. 0 is literal; names and one -1 are dynamic."
    )


class Graph(_OpenRecord):
    """A model as layers and edges."""

    version: Literal[1] = 1
    name: str | None = None
    layers: list[Layer]
    edges: list[Edge] = []

"""The record of what the passes did. Users store these: add fields with defaults, and never change one."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

FormatName = Literal["onnx", "tflite", "openvino", "graph-json"]
SketchRole = Literal["same", "removed", "added", "modified"]
Dims = list[int | str | None]


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings", validate_by_name=True, serialize_by_alias=True)


class EdgeChange(Record):
    """An operand that its reader now sees in another shape."""

    port: int
    shape: Dims | None
    new_shape: Dims


class SketchNode(NamedTuple):
    name: str
    op: str
    role: SketchRole


class SketchEdge(NamedTuple):
    """Between two of a sketch's nodes, by their places in its list."""

    source: int
    target: int
    shape: str
    new_shape: str | None


class Sketch(Record):
    nodes: list[SketchNode]
    edges: list[SketchEdge]
    omitted: int = Field(default=0, description="Nodes concerned that are not in it.")


class Picture(Record):
    """Some of the nodes concerned, and their neighbours."""

    before: Sketch
    after: Sketch


class Change(Record):
    """One edit. The three lists name nodes and constants."""

    pass_name: str = Field(alias="pass")
    graph: str
    node: str
    description: str
    edges: list[EdgeChange] = []
    removed: list[str] = []
    added: list[str] = []
    modified: list[str] = []
    picture: Picture | None = Field(default=None, description="For a change at a node, among the first 5,000 changes.")


class Skipped(Record):
    """A node that a pass was meant for and left alone."""

    pass_name: str = Field(alias="pass")
    graph: str
    node: str
    reason: str


class Withdrawn(Record):
    """A change that was taken back, as it failed verification or the compiler liked the result less."""

    pass_name: str = Field(alias="pass")
    graph: str
    node: str
    reason: str

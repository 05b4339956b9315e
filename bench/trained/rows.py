"""One measurement: a model on a target, as exported or after one tool."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from bench.trained.steps import Step

COLUMN_TITLES = {"exported": "As exported", "onnxsim": "After onnxsim", "ours": "After us"}
RIGHT_COSINE = 0.999


class Row(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    model: str
    target: str
    column: str
    status: Literal["whole", "not whole", "compiler failed", "compiler timed out", "no model", "tool timed out"]
    on_cpu: dict[str, int] = {}
    cosine: float | None = None
    """None if the emulator gave no outputs."""
    relative_error: float | None = None
    reported: str | None = None
    """The status in our own report."""
    tool: Step | None = None
    device: Step | None = None
    """One compile, and a run on each sample."""

    @property
    def is_whole_and_right(self) -> bool:
        return self.status == "whole" and self.cosine is not None and self.cosine > RIGHT_COSINE

    @property
    def is_called_whole_while_wrong(self) -> bool:
        return self.reported == "whole" and self.cosine is not None and self.cosine <= RIGHT_COSINE

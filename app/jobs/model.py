"""A job as callers see it, and as the store keeps it."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from app.problems import Problem
from core.options import Options
from core.report.headline import Tone
from core.report.model import Verdict

Action = Literal["optimize", "check", "survey", "inspect", "compare"]


class Job(BaseModel):
    """One run on one model."""

    id: str
    action: Action = "optimize"
    state: Literal["queued", "running", "succeeded", "failed"] = "queued"
    progress: float = Field(default=0, ge=0, le=1)
    stage: str | None = Field(default=None, description="What a running job is doing.")
    model: str = Field(description="The name of the uploaded model.")
    companions: list[str] = Field(default=[], description="The names of the uploaded `files`.")
    samples: list[str] = Field(default=[], description="The names of the uploaded `samples`.")
    options: Options
    keeps_model: bool = Field(default=False, description="Whether later uploads can name this job as `model_of`.")
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    verdict: Verdict | None = Field(default=None, description="Set when the job has a report, even if it failed.")
    headline: str | None = Field(default=None, description="The report's answer, in one line.")
    tone: Tone | None = Field(default=None, description="Whether that answer is `good`, `unsure` or `bad`.")
    files: list[str] = Field(default=[], description="The rewritten model, then its companions.")
    error: Problem | None = None

    @property
    def has_ended(self) -> bool:
        return self.state in ("succeeded", "failed")


class OtherModel(BaseModel):
    """The second model of a comparison."""

    name: str
    model: int
    companions: dict[str, int] = {}


class Inputs(BaseModel):
    """A job's uploads. Each is stored under a number, so that no name from a user becomes a path."""

    model: int
    companions: dict[str, int] = {}
    samples: dict[str, int] = {}
    output_name: str | None = None
    other: OtherModel | None = None
    are_kept: bool = False
    """Whether the model and its companions stay after the job has ended, so that later jobs can use them."""

    @property
    def never_kept(self) -> set[int]:
        """The samples and the second model."""
        of_other = [self.other.model, *self.other.companions.values()] if self.other else []
        return {*self.samples.values(), *of_other} - set(self.companions.values())


class StoredJob(BaseModel):
    """Outlives the server that wrote it: add fields with defaults, or raise the version."""

    version: Literal[1] = 1
    job: Job
    inputs: Inputs
    owner: str | None = None
    run: str | None = Field(default=None, description="The run whose results are the ended job's.")

    @model_validator(mode="after")
    def _show_kept_model(self) -> Self:
        self.job.keeps_model = self.inputs.are_kept
        return self


class Progress(BaseModel):
    """The fields of a job that change while it runs."""

    started_at: datetime
    stage: str | None = None
    progress: float = 0


class Ending(BaseModel):
    """How a run came out."""

    verdict: Verdict | None = None
    headline: str | None = None
    tone: Tone | None = None
    files: list[str] = []
    error: Problem | None = None
    traceback: str | None = None

    @property
    def has_results(self) -> bool:
        """A job that fails its verification still has a report."""
        return self.error is None or self.verdict is not None

"""The service's settings, read from `SHAPEWRIGHT_*` environment variables."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import NoDecode

from app.problems import InvalidRequestError
from core.backends.setup import CompilerSetup
from core.base.errors import explain
from core.base.limits import Limits

_DEFAULT_LIMITS = Limits()
# A compiler that hangs is asked before and after the rewrite, and each time about pieces of the model too.
_HANGS_PER_JOB = 8
STORE_TIMEOUT_S = 7
"""Leaves room for a 503 within ten seconds."""
_Kind = TypeVar("_Kind", bound=CompilerSetup)


class Settings(CompilerSetup):
    # Not the number of cores: each job may hold a whole model in memory, and the runtimes have their own threads.
    workers: PositiveInt = Field(default=2, description="Jobs that run at once, in a server or in one worker.")
    broker_url: SecretStr | None = Field(default=None, description="Redis, through which jobs go to workers.")
    store_url: str | None = Field(default=None, description="A shared folder or an S3 bucket that holds the jobs.")
    api_keys: Annotated[list[SecretStr], NoDecode] = Field(default=[], description="Keys, separated by commas.")
    allowed_hosts: Annotated[list[str], NoDecode] = Field(default=[], description="The server's further names.")

    max_upload_bytes: PositiveInt = Field(default=16 << 30, description="Of one request.")
    max_files: PositiveInt = Field(default=4096, description="In one upload.")
    max_queued_jobs: PositiveInt = Field(default=1000, description="Jobs that wait. Further ones get a 429.")
    max_queued_jobs_per_key: PositiveInt | None = Field(default=None, description="The same for each key.")
    body_timeout_s: PositiveFloat = Field(default=60, description="Of silence, after which an upload is given up.")
    max_json_bytes: PositiveInt = Field(default=_DEFAULT_LIMITS.json_bytes, description="Of graph JSON.")
    max_json_depth: PositiveInt = Field(default=_DEFAULT_LIMITS.json_depth, le=200, description="Nesting of JSON.")
    max_nodes: PositiveInt = Field(default=_DEFAULT_LIMITS.nodes, description="In one model.")
    max_subgraph_depth: PositiveInt = Field(default=_DEFAULT_LIMITS.subgraph_depth, description="Bodies in bodies.")
    max_sample_bytes: PositiveInt = Field(default=_DEFAULT_LIMITS.sample_bytes, description="Of samples, unpacked.")
    job_timeout_s: PositiveFloat = Field(default=3600, description="For one job to run.")
    job_memory_bytes: PositiveInt = Field(default=8 << 30, description="That one job may allocate.")
    retention_s: PositiveFloat = Field(default=7 * 24 * 3600, description="For which an ended job is kept.")
    max_attempts: PositiveInt = Field(default=3, description="Times that a job is begun, if its worker keeps dying.")
    drain_s: NonNegativeFloat = Field(default=25, description="For running jobs to end, after SIGTERM.")
    store_timeout_s: PositiveFloat = Field(default=STORE_TIMEOUT_S, description="Of silence from a bucket.")
    lease_s: float = Field(default=30, ge=1, description="Of silence, after which a worker is taken for dead.")

    @field_validator("broker_url")
    @classmethod
    def _is_redis(cls, given: SecretStr | None) -> SecretStr | None:
        if given and not given.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError("It must begin with redis:// or rediss://.")
        return given

    @field_validator("store_url")
    @classmethod
    def _is_folder_or_bucket(cls, given: str | None) -> str | None:
        if given and "://" in given and not re.match(r"file:///|s3://[^/@]+(/|$)", given):
            raise ValueError("It must be a folder, file:///FOLDER or s3://BUCKET/PREFIX.")
        return given

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split_at_commas(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if not (keys := [key.strip() for key in given.split(",") if key.strip()]):
            raise ValueError("It is set, and has no key in it.")
        return keys

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _are_host_names(cls, given: Any) -> Any:
        names = given.lower().replace(",", " ").split() if isinstance(given, str) else given
        for name in names:
            if not re.fullmatch(r"\*|(\*\.)?[\w.-]+", name):
                raise ValueError(f"{name!r} must be like models.example or *.example, with no scheme, port or path.")
        return names

    @property
    def bucket_url(self) -> str | None:
        return self.store_url if self.store_url and self.store_url.startswith("s3://") else None

    @property
    def store_folder(self) -> Path:
        """The store, unless that is a bucket."""
        if not self.store_url or self.bucket_url:
            return self.data_dir.expanduser().absolute()
        if self.store_url.startswith("file://"):
            return Path(unquote(self.store_url.removeprefix("file://")))
        return Path(self.store_url).expanduser().absolute()

    @property
    def compilers(self) -> CompilerSetup:
        seconds = min(self.compile_timeout_s, self.job_timeout_s / _HANGS_PER_JOB)
        shared = self.model_dump(include=set(CompilerSetup.model_fields))
        return CompilerSetup.model_validate(shared | {"compile_timeout_s": seconds})

    @property
    def limits(self) -> Limits:
        return Limits(
            self.max_json_bytes, self.max_json_depth, self.max_nodes, self.max_subgraph_depth, self.max_sample_bytes
        )


def read_settings(**flags: Any) -> Settings:
    return _read(Settings, flags)


def read_compiler_setup(**flags: Any) -> CompilerSetup:
    """For a run on the command line, which a fault in the server's other settings does not concern."""
    return _read(CompilerSetup, flags)


def _read(kind: type[_Kind], flags: dict[str, Any]) -> _Kind:
    """Flags that were given win over the environment."""
    try:
        return kind(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise InvalidRequestError(f"A SHAPEWRIGHT_* variable is wrong. {explain(error)}") from error

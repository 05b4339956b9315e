"""The service's settings, read from `SHAPEWRIGHT_*` environment variables."""

from pathlib import Path

from pydantic import Field, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHAPEWRIGHT_", env_ignore_empty=True)

    data_dir: Path = Field(default=Path("~/.shapewright"), description="Where jobs and their files are kept.")
    # Not the number of cores: each job may hold a whole model in memory, and the runtimes have their own threads.
    workers: PositiveInt = Field(default=2, description="Jobs that run at once.")

"""Where this machine keeps its compilers."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from pydantic import Field, PositiveFloat
from pydantic_settings import BaseSettings, SettingsConfigDict

from core.compilers.process import CompilerMissingError

INSTALLED_MARK = "installed"
"""Written last, so that an installation that was cut short is not used."""


class CompilerSetup(BaseSettings):
    """The settings that the service shares with a run on the command line."""

    model_config = SettingsConfigDict(env_prefix="SHAPEWRIGHT_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(
        default=Path("~/.shapewright"),
        description="Where uploads, running jobs and installed compilers lie, and by default the store.",
    )
    rknn_python: Path | None = Field(default=None, description="An interpreter that has Rockchip's toolkit.")
    compile_timeout_s: PositiveFloat = Field(
        default=300, description="For one compile, after which it counts as a hang. At most an eighth of a job's time."
    )

    def environment_of(self, name: str) -> Path:
        return self.data_dir.expanduser().absolute() / "compilers" / name

    def interpreter_for(self, name: str, module: str) -> Path:
        if name == "rknn" and self.rknn_python:
            if not (found := shutil.which(self.rknn_python.expanduser())):
                raise CompilerMissingError("SHAPEWRIGHT_RKNN_PYTHON names no program")
            return Path(found).absolute()
        # An image's data folder is a volume, so its compilers lie beside our own packages.
        for environment in (self.environment_of(name), Path(sys.prefix, "compilers", name)):
            if (environment / INSTALLED_MARK).exists():
                return environment / "bin" / "python"
        if find_spec(module):
            return Path(sys.executable)
        raise CompilerMissingError("it is not installed")

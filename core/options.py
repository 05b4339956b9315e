"""What the user asks of a run."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from core.errors import InvalidOptionsError, explain, unknown_name
from core.passes.catalog import pass_and_group_names


class _NoUnknownFields(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _offer_nearest_field(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(unknown_name("option", name, cls.model_fields))
        return given


class VerifyOptions(_NoUnknownFields):
    """How the two models are compared."""

    enabled: bool = True
    runs: int = Field(3, ge=1, le=100, description="Generated input sets. Samples replace them.")
    seed: int = Field(0, ge=0, description="Seeds the inputs and the model's random ops.")
    rtol: float | None = Field(
        None, ge=0, description="Allowed error, as a share of a tensor's largest magnitude. Default: by type."
    )
    atol: float | None = Field(None, ge=0, description="Allowed error on top of that. Default: 0.")


class Options(_NoUnknownFields):
    """What to do to a model."""

    passes: list[str] | None = Field(None, description="Passes or groups, in any order. Default: `normalize`.")
    skip: list[str] = Field([], description="Passes or groups to leave out.")
    keep: list[str] = Field([], description="Globs of node names to leave untouched.")
    strict: bool = Field(False, description="Fail unless the verdict is `identical` or `close`.")
    verify: VerifyOptions = VerifyOptions()

    @field_validator("passes", "skip")
    @classmethod
    def _known_passes(cls, names: list[str] | None) -> list[str] | None:
        known = pass_and_group_names()
        for name in names or ():
            if name not in known:
                raise ValueError(unknown_name("pass", name, known))
        return names


def parse_options(given: str | bytes | dict[str, Any]) -> Options:
    """Options from JSON text or decoded JSON, or an `InvalidOptionsError`."""
    try:
        return Options.model_validate(given if isinstance(given, dict) else json.loads(given))
    except ValidationError as error:
        raise InvalidOptionsError(explain(error)) from error
    except (ValueError, RecursionError) as error:
        raise InvalidOptionsError(f"The options are not valid JSON: {error}.") from error

"""The base of what users write by hand, where a misspelt field must not pass unnoticed."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from core.base.errors import unknown_name


class NoUnknownFields(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _offer_nearest_field(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(unknown_name("option", name, cls.model_fields))
        return given

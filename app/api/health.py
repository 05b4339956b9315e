"""Probes."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

router = APIRouter(tags=["probes"])


class Health(BaseModel):
    status: Literal["ok"]


@router.get("/healthz")
async def health() -> Health:
    """Answers for as long as the server is alive."""
    return Health(status="ok")

"""What the service can do to a model."""

from fastapi import APIRouter

from core.passes.catalog import PassInfo, describe_passes

router = APIRouter(prefix="/v1/passes", tags=["catalog"])


@router.get("")
def list_passes() -> list[PassInfo]:
    """The passes and groups that `passes` and `skip` can name."""
    return describe_passes()

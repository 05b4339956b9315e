from collections.abc import Mapping
from typing import Any

_TYPE_PREFIX = "urn:shapewright:problem:"


class Error(Exception):
    """A call has failed. The fields are those of the problem that the HTTP API would give."""

    def __init__(self, type: str, detail: str, status: int = 422, report: Mapping[str, Any] | None = None) -> None:
        super().__init__(type, detail, status, report)
        self.type = type
        """Stable, for programs."""
        self.detail = detail
        """The cause and the remedy."""
        self.status = status
        self.report = report
        """If the run got as far as one."""

    def __str__(self) -> str:
        return self.detail


def error(kind: str, detail: str, status: int = 422) -> Error:
    return Error(_TYPE_PREFIX + kind, detail, status)


def error_of(problem: Mapping[str, Any], report: Mapping[str, Any] | None = None) -> Error:
    return Error(problem["type"], problem["detail"], problem["status"], report)

"""Every way a request or a job can fail, as RFC 9457 problem objects."""

import errno
from http import HTTPStatus

from pydantic import BaseModel, Field

from core.base.errors import InputError, TooLargeError

_TYPE_PREFIX = "urn:shapewright:problem:"


class Problem(BaseModel):
    """An error, as RFC 9457 has it."""

    type: str = Field(description="Stable, for programs.", examples=[f"{_TYPE_PREFIX}invalid-model"])
    title: str
    status: int
    detail: str = Field(description="The cause and the remedy.")
    job_id: str | None = Field(default=None, description="The job that failed.")
    report_url: str | None = Field(default=None, description="Its report, if it got as far as one.")


def problem(kind: str, detail: str, status: int = HTTPStatus.UNPROCESSABLE_ENTITY) -> Problem:
    # The detail may quote a user's lone surrogate, which UTF-8 cannot carry.
    detail = detail.encode(errors="backslashreplace").decode()
    return Problem(type=_TYPE_PREFIX + kind, title=kind.replace("-", " ").capitalize(), status=status, detail=detail)


class ProblemError(Exception):
    """Ends a request or a command with this problem."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.problem = problem


class InvalidRequestError(InputError):
    """The request or the command line is at fault, not the model."""

    kind = "invalid-request"


def problem_from(error: Exception) -> Problem:
    """What to tell the user of an exception."""
    match error:
        case ProblemError():
            return error.problem
        case TooLargeError():
            return problem(error.kind, str(error), HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        case InputError():
            return problem(error.kind, str(error))
        case MemoryError():
            remedy = "Try it without verification, or with `compiler` off."
            return problem("out-of-memory", f"The model needs more memory than there is. {remedy}")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return problem("disk-full", "The disk is full. Make room and try again.", HTTPStatus.INSUFFICIENT_STORAGE)
        case OSError(errno=errno.EMFILE | errno.ENFILE):
            detail = "The server has too many connections and files open. Try again later."
            return problem("overloaded", detail, HTTPStatus.SERVICE_UNAVAILABLE)
        case OSError(errno=errno.ENAMETOOLONG):
            return problem(
                "invalid-model", "The name of one of the model's files is too long to be stored. Shorten it."
            )
    # An OSError's own text would show the server's paths.
    cause = error.strerror if isinstance(error, OSError) and error.strerror else error
    detail = f"Shapewright failed with {type(error).__name__}: {cause}. The log has the traceback."
    return problem("internal-error", detail, HTTPStatus.INTERNAL_SERVER_ERROR)


def is_temporary(error: Exception) -> bool:
    return problem_from(error).status == HTTPStatus.SERVICE_UNAVAILABLE

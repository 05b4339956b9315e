"""How a command fails."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from http import HTTPStatus
from typing import NoReturn

import typer

from app.cli.terminal import say
from app.problems import ProblemError, problem_from
from core.base.errors import InputError


class ExitCode(IntEnum):
    NOT_VERIFIED = 1
    BAD_INPUT = 2
    OUR_FAULT = 3


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except typer.Exit:
        raise
    except OSError as error:
        fail(str(error), ExitCode.BAD_INPUT)
    except (InputError, ProblemError, MemoryError) as error:
        found = problem_from(error)
        is_ours = found.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        fail(found.detail, ExitCode.OUR_FAULT if is_ours else ExitCode.BAD_INPUT)
    except Exception:
        # Python's own exit code would be 1, which scripts take to mean that the results differ.
        traceback.print_exc()
        fail("Shapewright failed. Please report the traceback above.", ExitCode.OUR_FAULT)


def fail(message: str, code: ExitCode) -> NoReturn:
    say(f"Error: {message}", "red", stderr=True)
    raise typer.Exit(code)

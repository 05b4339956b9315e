"""Errors that the user can mend. Anything else that escapes `core` is our fault."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import ClassVar

from pydantic import ValidationError

_MOST_NAMES_LISTED = 20
_MOST_FAULTS_LISTED = 5


class InputError(Exception):
    """The message names the cause and the remedy; `kind` is stable, for programs."""

    kind: ClassVar[str] = "invalid-input"


class UnsupportedFormatError(InputError):
    kind = "unsupported-format"


class InvalidModelError(InputError):
    kind = "invalid-model"


class MissingFileError(InputError):
    kind = "missing-file"


class InvalidOptionsError(InputError):
    kind = "invalid-options"


class InvalidSamplesError(InputError):
    kind = "invalid-samples"


class CompilerRequiredError(InputError):
    kind = "compiler-missing"


class TooLargeError(InputError):
    kind = "too-large"


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """A message that offers the nearest names, or the first few when none is near."""
    names = list(known)
    if nearest := get_close_matches(name, names) or get_close_matches(name.lower(), names):
        return f"Unknown {what} {name!r}. Did you mean {' or '.join(map(repr, nearest))}?"
    more = ", ..." if len(names) > _MOST_NAMES_LISTED else ""
    return f"Unknown {what} {name!r}. Known: {', '.join(names[:_MOST_NAMES_LISTED]) or 'none'}{more}."


def explain(error: ValidationError) -> str:
    """Pydantic's faults as plain sentences, each led by the place it concerns."""
    faults = []
    for fault in error.errors()[:_MOST_FAULTS_LISTED]:
        place = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{place}: {message}" if place else message)
    return "; ".join(faults)

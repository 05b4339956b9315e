"""Flags as options."""

import re
from pathlib import Path
from typing import Any

from app.problems import InvalidRequestError
from core.targets.catalog import built_in_targets, read_profile


def device_options(
    target: str | None, input_shapes: list[str] | None, dims: list[str] | None, cut_at: list[str] | None
) -> dict[str, Any]:
    is_file = (
        target is not None and target not in built_in_targets() and (Path(target).suffix or Path(target).is_file())
    )
    sizes = _assignments("--dim", dims, "batch=1")
    if several := [name for name, numbers in sizes.items() if len(numbers) != 1]:
        raise InvalidRequestError(f"--dim takes one size for {several[0]!r}, as in --dim batch=1.")
    return {
        "target": read_profile(Path(target)) if target and is_file else target,
        "input_shapes": _assignments("--input-shape", input_shapes, "image=1,3,224,224"),
        "dims": {name: numbers[0] for name, numbers in sizes.items()},
        "cut_at": cut_at or [],
    }


def compiler_options(compiler: str, max_compiles: int | None) -> dict[str, Any]:
    return {"compiler": compiler} | ({} if max_compiles is None else {"max_compiles": max_compiles})


def _assignments(flag: str, given: list[str] | None, example: str) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for text in given or ():
        name, _, sizes = text.rpartition("=")  # A name may have = in it, and a size may not.
        words = [word for word in re.split(r"[,x\s]+", sizes.strip("[]() ")) if word]
        if not name or not all(word.isdecimal() for word in words):
            raise InvalidRequestError(f"{flag} {text!r} is not a name and positive sizes, as in {flag} {example}.")
        if found.setdefault(name, list(map(int, words))) != list(map(int, words)):
            raise InvalidRequestError(f"{flag} gives {name!r} twice, with different sizes.")
    return found

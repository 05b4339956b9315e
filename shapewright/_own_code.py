"""Finds our `app` and `core`, although the user's project may have folders of those names too."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_PACKAGES = ("app", "core")


def search_path() -> list[str]:
    """`sys.path`, with what would hide our packages at its end."""
    return sorted(dict.fromkeys([*(os.path.abspath(entry) for entry in sys.path), str(_ROOT)]), key=_hides_ours)  # noqa: PTH100


def environment() -> dict[str, str]:
    """What to set for child processes, which make their own `sys.path`."""
    return {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(_harmless(os.environ.get("PYTHONPATH", "")))}


def _harmless(python_path: str) -> Iterable[str]:
    return (entry for entry in python_path.split(os.pathsep) if entry and not _hides_ours(entry))


def _hides_ours(entry: str) -> bool:
    folder = Path(entry).resolve()
    return folder != _ROOT and any(os.path.exists(folder / f"{name}{end}") for name in _PACKAGES for end in ("", ".py"))  # noqa: PTH110

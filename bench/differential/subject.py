"""What the fuzzer needs of a format. The module `bench.differential.<format>` gives it as `SUBJECT`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from core.change import FormatName
from core.graph.tensor import Array

Feeds = Mapping[str, Array]
Run = Callable[[Feeds], Sequence[Array]]


class CannotRunError(Exception):
    """The runtime refuses a model or its inputs."""


@dataclass(frozen=True)
class Case:
    model: bytes
    options: dict[str, Any]
    feeds: Sequence[Feeds]
    """At several sizes, and on edge values. Those that the original refuses are passed over."""
    steps: int = 0
    """How far an integer output may move after an inexact change: 0 unless the outputs are quantized."""
    is_rounded_freely: bool = False
    """Whether even an exact change may move results, since the runtime picks where it rounds, as for float16."""


@dataclass(frozen=True)
class Subject:
    format: FormatName
    generate: Callable[[int], Case]
    """The same case for the same seed."""
    load: Callable[[bytes], Run]
    """Uses the runtime alone, and nothing of the product. Both it and what it returns raise `CannotRunError`."""
    why_invalid: Callable[[bytes], str | None] = lambda model: None
    """What the format's own checker says."""
    show: Callable[[bytes], str] = lambda model: f"{len(model)} bytes"

"""What the fuzzer needs of a format. The module `bench.differential.<format>` gives it as `SUBJECT`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from core.base.change import FormatName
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
class Ends:
    inputs: Mapping[str, list[int | None]]
    """With their stated shapes."""
    outputs: Sequence[str]
    inner: Sequence[str]
    """The main graph's computed tensors, in running order."""


@dataclass(frozen=True)
class Subject:
    format: FormatName
    generate: Callable[[int], Case]
    """The same case for the same seed."""
    load: Callable[[bytes], Run]
    """Uses the runtime alone, and nothing of the product. Both it and what it returns raise `CannotRunError`."""
    generate_along_axes: Callable[[int], Case]
    ends: Callable[[bytes], Ends]
    with_outputs: Callable[[bytes, Sequence[str]], bytes]
    """Makes these inner tensors outputs too."""
    with_plain_names: Callable[[bytes], bytes] = lambda model: model
    """Gives each tensor a name of its own, by which an edit can refer to it."""
    why_invalid: Callable[[bytes], str | None] = lambda model: None
    """What the format's own checker says."""
    show: Callable[[bytes], str] = lambda model: f"{len(model)} bytes"


def regrouped(sizes: Sequence[int], chance: Random) -> list[int]:
    """A random shape with as many elements. Its axes mostly split and merge those of `sizes`."""
    factors = [factor for size in sizes for factor in ((2, size // 2) if size % 2 == 0 else (size,))]
    factors.insert(chance.randint(0, len(factors)), 1)
    if chance.random() < 0.2:
        chance.shuffle(factors)
    shape = factors[:1]
    for factor in factors[1:]:
        shape += [factor] if len(shape) < 4 and chance.random() < 0.5 else [shape.pop() * factor]
    return shape

"""The kinds of model, and the shapes of their inputs."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.sweep.onnx.net import Net, Value

Plant = Callable[[Net, Value], Value]

FLOATS = ("float32",) * 14 + ("float16",)
NUMBERS = (*FLOATS, "int32", "int64", "int64")
ANY_TYPE = (*NUMBERS, *FLOATS, "bool", "bool", "uint8", "int8", "float64")
ANY_RANK = (1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5, 5, 6)


@dataclass(frozen=True)
class Kind:
    name: str
    plant: Plant
    ranks: Sequence[int]
    types: Sequence[str]
    weight: float

    def suits(self, x: Value) -> bool:
        return x.rank in self.ranks and x.dtype.name in self.types


KINDS: list[Kind] = []


def kind(ranks: Sequence[int] = ANY_RANK, types: Sequence[str] = FLOATS, weight: float = 1) -> Callable[[Plant], Plant]:
    """A rank or type that is listed twice is drawn twice as often."""

    def register(plant: Plant) -> Plant:
        KINDS.append(Kind(plant.__name__.replace("_", "-"), plant, ranks, types, weight))
        return plant

    return register


def draw(kinds: Sequence[Kind], seed: str) -> Kind:
    """Each kind draws its own lot, so that a new kind leaves most seeds their model, and the cache its worth."""
    return max(kinds, key=lambda kind: random.Random(f"{seed} {kind.name}").random() ** (1 / kind.weight))


def shape_of_rank(net: Net, rank: int) -> list[int]:
    """Mostly as networks have them: one image of few channels, or one sequence of tokens."""
    batch = net.pick(1, 1, 1, 1, 1, 2, 4)
    if rank == 4:
        height = net.pick(4, 7, 8, 12, 16, 16, 32)
        return [
            batch,
            net.pick(1, 3, 4, 8, 16, 16, 24, 32),
            height,
            height if net.maybe(0.6) else net.pick(1, 6, 8, 20),
        ]
    if rank == 3:
        return [batch, net.pick(1, 4, 9, 16, 16, 50), net.pick(8, 12, 16, 32, 32, 64)]
    if rank == 2:
        return [net.pick(1, 1, 4, 16), net.pick(4, 10, 16, 64)]
    if rank == 1:
        return [net.pick(1, 8, 30)]
    return [batch, *(net.pick(1, 2, 3, 4, 4, 8) for _ in range(rank - 1))]

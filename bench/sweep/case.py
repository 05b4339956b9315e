"""A generated model, and where a target's models come from."""

from dataclasses import dataclass
from pkgutil import resolve_name

from core.targets.profile import Target

_MODELS_PER_SWEEP = 1_000_000


@dataclass(frozen=True)
class Case:
    kind: str
    """What it tries, such as an op or a pattern. Disagreements are grouped by it."""
    model: bytes
    note: str = ""
    """The choices made, for whoever reads a disagreement."""


def generate(target: Target, seed: int) -> Case:
    """`bench.sweep.FORMAT.generate(target, seed)` gives the same bytes for the same seed."""
    case: Case = resolve_name(f"bench.sweep.{target.formats[0]}:generate")(target, seed)
    return case


def distinct_cases(target: Target, sweep: int, count: int) -> dict[int, Case]:
    """By seed. No two sweeps share a seed."""
    first_seeds: dict[bytes, int] = {}
    cases: dict[int, Case] = {}
    seed = sweep * _MODELS_PER_SWEEP
    while len(cases) < count:
        case = generate(target, seed)
        if first_seeds.setdefault(case.model, seed) == seed:
            cases[seed] = case
        seed += 1
    return cases

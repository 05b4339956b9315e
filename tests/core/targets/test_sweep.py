"""A slice of the sweep, so that a compiler's new release or a profile's decay shows."""

import pytest

from bench.sweep.case import distinct_cases
from bench.sweep.runner import sweep
from bench.sweep.summary import summary
from core.targets.catalog import built_in_targets
from tests.support.compilers import need_compiler

TARGETS = {name: target for name, target in built_in_targets().items() if target.chip}
MODELS = 40
MOST_DISAGREEMENTS = 3
"""A profile that is right on 98% of all models stays within this on 99 of 100 slices."""


@pytest.mark.parametrize("name", TARGETS)
def test_the_profile_agrees_with_its_compiler(name, tmp_path):
    need_compiler(name)
    # A seed of its own for each target, since twin chips would otherwise get the same models.
    cases = distinct_cases(TARGETS[name], sum(name.encode()), MODELS)
    results = list(sweep(TARGETS[name], cases, cache=tmp_path))

    assert sum(not result.agrees for result in results) <= MOST_DISAGREEMENTS, summary(results)
    assert MODELS / 5 <= sum(result.verdict.is_whole for result in results) <= MODELS * 4 / 5, summary(results)


@pytest.mark.parametrize("name", TARGETS)
def test_a_seed_gives_the_same_models_and_another_gives_others(name):
    first, again, other = (distinct_cases(TARGETS[name], seed, 5) for seed in (1, 1, 2))
    assert first == again
    assert {case.model for case in first.values()} != {case.model for case in other.values()}

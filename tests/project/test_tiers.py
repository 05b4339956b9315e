"""The quick tier still covers every rule and every route."""

from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from tests.app import test_every_route
from tests.core.rules import test_examples
from tests.tiers import SLOW, is_slow

ROOT = Path(__file__).parents[2]


def id_of(test):
    return f"{test.__module__.replace('.', '/')}.py::{test.__name__}"


def is_quick(test, case=""):
    marks = [mark.name for mark in getattr(test, "pytestmark", [])]
    return "slow" not in marks and not is_slow(f"{id_of(test)}[{case}]")


def test_every_rule_rewrites_its_examples_in_the_quick_tier():
    test = test_examples.test_the_rule_rewrites_its_examples_rightly
    covered = {case.values[0].name for case in test_examples.CASES if is_quick(test, case.id)}
    # That one has no examples. tests/core/edits covers it.
    assert {rule.name for rule in test_examples.RULES} - covered == {"strip-metadata"}


def test_every_route_is_called_in_the_quick_tier():
    assert is_quick(test_every_route.test_every_route_answers)


@pytest.mark.parametrize("pattern", SLOW)
def test_a_slow_pattern_names_a_file_that_exists(pattern):
    files = (path.relative_to(ROOT).as_posix() for path in ROOT.glob("tests/**/test_*.py"))
    assert any(fnmatchcase(file, pattern.partition("::")[0]) for file in files)

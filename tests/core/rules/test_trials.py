"""The driver tries a cure, legalizes what it made, and rolls back if the target still refuses."""

import pytest

from core.base.files import ModelFiles
from core.base.stages import Stages
from core.engine.history import Recording
from core.formats.detect import read_and_infer
from core.options import parse_options
from core.search.plan import Plan
from core.search.rewrite import rewrite as run_passes
from tests.support.graph_json import binary

SQUARED_DIFFERENCE = binary([2, 3], [2, 3], "squared_diff")


def lacking(**cures):
    """A target without these Eltwise operations, each with its cures."""
    constraints = [
        {"name": op, "test": "no-ops", "reason": f"It has no {op}", "ops": [f"Eltwise({op})"], "cured_by": passes}
        for op, passes in cures.items()
    ]
    return {"name": "mine", "formats": ["graph-json"], "constraints": constraints}


CURABLE = lacking(squared_diff=["replace-squared-difference"], sub=["decompose-sub"])
HOPELESS = lacking(squared_diff=["replace-squared-difference"], sub=["decompose-sub"], sum=[])


def test_what_a_cure_makes_is_cured_in_turn(rewrite):
    result = rewrite.checked(SQUARED_DIFFERENCE, target=CURABLE)
    assert [change.pass_name for change in result.report.changes] == ["replace-squared-difference", "decompose-sub"]
    assert result.report.violations.after == []


def test_a_cure_that_cannot_be_legalized_leaves_no_trace(rewrite):
    result = rewrite.checked(SQUARED_DIFFERENCE, target=HOPELESS)
    assert result.report.changes == []
    assert result.path.read_bytes() == rewrite(SQUARED_DIFFERENCE, skip=["normalize"]).path.read_bytes()
    assert [(skipped.node, skipped.reason) for skipped in result.report.skipped] == [
        ("op", "mine would refuse the Eltwise(sub) in its place too. It has no sub")
    ]


def test_a_cure_is_not_begun_if_the_rule_that_must_finish_it_is_skipped(rewrite):
    assert rewrite.checked(SQUARED_DIFFERENCE, target=CURABLE, skip=["decompose-sub"]).report.changes == []


@pytest.mark.parametrize(
    ("target", "most_steps", "ops"),
    [
        (CURABLE, 0, ["squared_diff"]),
        (CURABLE, 1, ["sub", "mul"]),
        (CURABLE, 2, ["sum", "mul"]),
        (HOPELESS, 1, ["squared_diff"]),
    ],
)
def test_a_replay_stops_inside_a_trial_only_if_the_trial_stands(rewrite, target, most_steps, ops):
    path = rewrite.save(SQUARED_DIFFERENCE)
    model = read_and_infer(ModelFiles(path, path.name), Stages())
    run_passes(model, parse_options({"target": target}), Plan(), recording=Recording(most_steps))
    assert [node.attrs["operation"] for node in model.main.ordered() if node.op == "Eltwise"] == ops

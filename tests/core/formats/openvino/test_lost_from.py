"""What a result has lost that its outputs do not show."""

import pytest

from core.base.files import ModelFiles
from core.formats.detect import read_model
from tests.core.checks.wrong_rules import IN_OPENVINO
from tests.support import openvino_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS, WRONG


def lost(result, is_pinned=False):
    original, rewritten = (read_model(ModelFiles(path, path.name)) for path in (result.source, result.path))
    return rewritten.lost_from(original, is_pinned)


def spoiled(rewrite, sabotage, name):
    wrong = IN_OPENVINO[name]
    sabotage(wrong.node, wrong.build)
    return rewrite.unverified(wrong.model, "wrong")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("8-bit kernels lost", "now runs them on floats"),
        ("no longer resizable", "could reshape the original's input 'x' to [2, 3, 4, 4]"),
        ("a precision hint lost", "DisablePrecisionConversion"),
    ],
)
def test_a_loss_is_named(rewrite, ops, sabotage, name, said):
    assert said in lost(spoiled(rewrite, sabotage, name))


def test_a_pinned_model_need_not_be_resizable(rewrite, ops, sabotage):
    assert lost(spoiled(rewrite, sabotage, "no longer resizable"), is_pinned=True) is None


@pytest.mark.parametrize("path", sorted([*WRONG.glob("*.xml"), *CASES.glob("*.xml")]), ids=lambda path: path.stem)
def test_a_right_result_has_lost_nothing(rewrite, ops, path):
    assert lost(rewrite.unverified(path, "simplify", *EVERY_BROADCAST_PASS)) is None


def test_what_a_cut_leaves_out_is_not_lost(rewrite, ops):
    result = rewrite.unverified(WRONG / "qdq_chain.xml", cut_at=["Convolution_5618"])
    assert len(oracle.weighted_kernels(result.path)) == 1
    assert lost(result) is None

"""What a result has lost that its outputs do not show."""

import pytest

from core.base.files import ModelFiles
from core.formats.detect import read_model
from tests.support import openvino_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS, WRONG
from tests.support.reverted_formats import REVERTED


def lost(result, is_pinned=False):
    original, rewritten = (read_model(ModelFiles(path, path.name)) for path in (result.source, result.path))
    return rewritten.lost_from(original, is_pinned)


@pytest.mark.parametrize(
    ("case", "pass_name", "said"),
    [
        ("qdq_conv.xml", "explicit-broadcast", "now runs them on floats"),
        ("static_reshape.xml", "normalize", "could reshape the original's input 'x' to [1, 3, 8, 8]"),
        ("rt_info.xml", "normalize", "DisablePrecisionConversion"),
    ],
)
def test_a_loss_is_named(rewrite, ops, monkeypatch, case, pass_name, said):
    REVERTED[case](monkeypatch)
    assert said in lost(rewrite.unverified(WRONG / case, pass_name))


def test_a_pinned_model_need_not_be_resizable(rewrite, ops, monkeypatch):
    REVERTED["static_reshape.xml"](monkeypatch)
    assert lost(rewrite.unverified(WRONG / "static_reshape.xml"), is_pinned=True) is None


@pytest.mark.parametrize("path", sorted([*WRONG.glob("*.xml"), *CASES.glob("*.xml")]), ids=lambda path: path.stem)
def test_a_right_result_has_lost_nothing(rewrite, ops, path):
    assert lost(rewrite.unverified(path, "simplify", *EVERY_BROADCAST_PASS)) is None


def test_what_a_cut_leaves_out_is_not_lost(rewrite, ops):
    result = rewrite.unverified(WRONG / "qdq_chain.xml", cut_at=["Convolution_5618"])
    assert len(oracle.weighted_kernels(result.path)) == 1
    assert lost(result) is None

"""A run compiles no more than it must, stops on time, and does not blame the model for the machine."""

import errno

import pytest

from core.backends.setup import CompilerSetup
from core.base.errors import CompilerRequiredError
from core.base.files import ModelFiles
from core.options import parse_options
from core.pipeline import check, optimize
from tests.core.search.chains import chain

SUB_IS_CURED = {"name": "sub", "test": "no-ops", "ops": ["Sub"], "reason": "No Sub", "cured_by": ["decompose-sub"]}
TARGET = {"name": "mine", "formats": ["onnx"], "chip": "hexagon-v75", "constraints": [SUB_IS_CURED]}
ASKING = {"target": TARGET, "compiler": "required"}

pytestmark = pytest.mark.usefixtures("stand_in")


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Counts those since it was last called."""
    monkeypatch.setenv("STAND_IN_LOG", str(log := tmp_path / "compiles"))
    monkeypatch.setenv("STAND_IN_REFUSES", "Sub Neg")

    def count():
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return len(lines)

    return count


def test_the_profiles_cures_take_two_compiles(rewrite, compiles):
    result = rewrite(chain(40, ops=dict.fromkeys(range(1, 40, 3), "Sub")), **ASKING)
    assert (result.report.device.after.status, compiles()) == ("whole", 2)


def test_optimize_after_check_compiles_nothing_and_gives_what_check_promised(rewrite, compiles, tmp_path):
    files, options = ModelFiles(rewrite.save(chain(ops={2: "Sub", 5: "Neg"})), "m.onnx"), parse_options(ASKING)
    cached = CompilerSetup(data_dir=tmp_path, compile_cache_bytes=1 << 20)
    promised = check(files, options, compilers=cached).device.optimized
    assert compiles() > 2
    given = optimize(files, options, folder := rewrite.new_folder(), compilers=cached).report.device.after
    assert (given, given.status, compiles()) == (promised, "whole", 0)
    assert (folder / "m.onnx").read_bytes() == rewrite(files.path, **ASKING).path.read_bytes()


def test_one_owner_gets_no_answer_of_another(rewrite, compiles, tmp_path):
    files, options = ModelFiles(rewrite.save(chain(ops={2: "Sub"})), "m.onnx"), parse_options(ASKING)
    counts = []
    for owner in ("a", "b", "a"):
        check(files, options, compilers=CompilerSetup(data_dir=tmp_path, compile_cache_bytes=1 << 20).for_owner(owner))
        counts.append(compiles())
    assert counts == [2, 2, 0]


def test_the_cache_keeps_to_its_size(rewrite, compiles, tmp_path):
    files = ModelFiles(rewrite.save(chain(ops={2: "Sub", 5: "Neg"})), "m.onnx")
    check(files, parse_options(ASKING), compilers=CompilerSetup(data_dir=tmp_path, compile_cache_bytes=8192))
    assert (compiles() > 2, len(list((tmp_path / "answers").iterdir()))) == (True, 2)


def test_the_time_limit_delivers_the_best_model_so_far(rewrite, compiles):
    result = rewrite(chain(ops={2: "Sub", 5: "Neg"}), time_limit=0.001, **ASKING)
    assert (result.verdict, result.ops["Sub"], result.ops["Neg"]) == ("identical", 0, 1)
    assert [violation.op for violation in result.report.violations.after] == ["Neg"]
    assert any("`time_limit`" in warning for warning in result.report.warnings)


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("No space left on device", OSError),
        ("Cannot allocate memory", MemoryError),
        ("libQnnHtp.so: cannot open shared object file", CompilerRequiredError),
    ],
)
def test_a_fault_of_the_machine_blames_no_node_and_is_not_cached(rewrite, monkeypatch, tmp_path, words, error):
    monkeypatch.setenv("STAND_IN_RAISES", words)
    files, cached = (
        ModelFiles(rewrite.save(chain()), "m.onnx"),
        CompilerSetup(data_dir=tmp_path, compile_cache_bytes=9999),
    )
    with pytest.raises(error) as raised:
        check(files, parse_options(ASKING), compilers=cached)
    assert error is not OSError or raised.value.errno == errno.ENOSPC
    monkeypatch.delenv("STAND_IN_RAISES")
    assert check(files, parse_options(ASKING), compilers=cached).device.after.status == "whole"

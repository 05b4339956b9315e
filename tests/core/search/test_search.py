"""The compiler picks cures that no profile lists."""

import pytest

from core.base.files import ModelFiles
from core.formats.onnx.builder import OnnxBuilder
from core.options import parse_options
from core.pipeline import optimize
from core.targets.catalog import built_in_targets
from tests.core.search.chains import chain
from tests.support.compilers import ask, need_compiler
from tests.support.harness import REFUSALS

KNOWS_NOTHING = {"name": "mine", "formats": ["onnx"], "chip": "hexagon-v75"}
GATHER = "g (float[1,3] x) => (float[1,1,3] y) <int64[1,1] i = {0}> { a = Tanh(x)  b = Gather(a, i)  y = Sin(b) }"


@pytest.fixture
def search(rewrite, stand_in, monkeypatch):
    def run(model, *passes, faults, target=KNOWS_NOTHING, **options):
        for name, ops in faults.items():
            monkeypatch.setenv(f"STAND_IN_{name.upper()}", str(ops))
        return rewrite(model, *passes, target=target, compiler="required", **options)

    return run


def status(result):
    return result.report.device.after.status


@pytest.mark.parametrize("fault", ["refuses", "aborts_on", "miscomputes"])
def test_it_cures_a_node_that_is_refused_fatal_or_miscomputed(search, fault):
    result = search(chain(ops={2: "Sub", 8: "Sub"}), faults={fault: "Sub"})
    assert (status(result), result.verdict, result.ops["Sub"]) == ("whole", "identical", 0)
    assert result.report.violations.before[0].cured_by == ["decompose-sub"]
    assert "decompose-sub" in result.report.passes


def test_it_tells_what_a_cure_costs(search):
    [violation] = search(chain(ops={2: "Sub"}), faults={"refuses": "Sub", "slow": "Mul"}).report.violations.before
    assert (violation.cost.nodes, violation.cost.bytes, violation.cost.cycles) == (1, 4, 101)


def test_it_tells_what_was_tried_and_leaves_no_trace_of_that(search, rewrite):
    result = search(chain(ops={2: "Neg"}), faults={"refuses": "Neg Mul"})
    [violation] = result.report.violations.after
    outcomes = {tuple(tried.passes): tried.outcome for tried in violation.tried}
    assert outcomes["replace-neg",].endswith("refuses Mul.")
    assert (result.report.changes, result.report.withdrawn, result.report.skipped) == ([], [], [])
    assert result.onnx == rewrite(result.source, skip=["normalize"]).onnx


def test_a_cure_may_take_two_rules(search):
    model = "g (float[2,3] x) => (float[2,3] y) { a = Mean(x, x, x)  y = Sin(a) }"
    result = search(model, faults={"refuses": "Mean Div"})
    assert status(result) == "whole"
    assert [change.pass_name for change in result.report.changes] == ["chain-variadic", "replace-div-by-constant"]


def test_among_exact_cures_it_prefers_fewer_cycles(search):
    result = search(GATHER, faults={"refuses": "Gather", "slow": "Slice"})
    assert (status(result), result.ops["Slice"]) == ("whole", 0)


def test_a_fault_that_only_the_whole_model_shows_is_cured_there(search):
    result = search(chain(30, ops={29: "Neg"}), faults={"aborts_on": "Neg", "from_size": 25})
    assert (status(result), result.ops["Neg"]) == ("whole", 0)


def test_simplify_does_not_undo_a_cure(search):
    model = """g (float[2,3] x) => (float[2,3] y) <float c = {3}> {
        a = Mul(x, c)  b = Neg(a)  y = Sin(b) }"""
    result = search(model, "simplify", faults={"refuses": "Neg"})
    assert (status(result), result.verdict) == ("whole", "identical")


@pytest.mark.parametrize(
    "options", [{"max_compiles": 0}, {"max_compiles": 2}, {"skip": ["decompose-sub"]}, {"keep": ["plain_2"]}]
)
def test_it_obeys_the_options(search, options):
    result = search(chain(ops={2: "Sub"}), faults={"refuses": "Sub"}, **options)
    assert (status(result), result.ops["Sub"]) == ("split", 1)
    assert any("max_compiles" in warning for warning in result.report.warnings) == (options.get("max_compiles") == 2)


def test_it_obeys_accuracy(search):
    model = "g (float[2,3] x) => (float[2,3] y) <float c = {3}> { a = Div(x, c)  y = Sin(a) }"
    assert status(search(model, faults={"refuses": "Div"})) == "whole"
    [violation] = search(model, faults={"refuses": "Div"}, accuracy="exact").report.violations.after
    assert any("`accuracy` is exact" in tried.outcome for tried in violation.tried)


def test_the_same_input_gives_the_same_bytes(search):
    first, second = (search(chain(ops={2: "Sub", 5: "Neg"}), faults={"refuses": "Sub Neg"}) for _ in range(2))
    assert (status(first), first.path.read_bytes()) == ("whole", second.path.read_bytes())


def test_progress_says_what_is_being_tried(rewrite, stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_REFUSES", "Gather")
    source, told = rewrite.save(GATHER), []
    options = parse_options({"target": KNOWS_NOTHING, "compiler": "required"})
    optimize(ModelFiles(source, "m.onnx"), options, rewrite.new_folder(), progress=lambda doing, _: told.append(doing))
    assert any(line.startswith("mine: trying gather-to-slice on Gather (compile ") for line in told)


@pytest.mark.parametrize(
    ("name", "target"), [("identity_gather_abort.onnx", "qnn-htp"), ("npu_square_island_in_int8.tflite", "ethos-u55")]
)
def test_a_real_compiler_needs_no_profile(rewrite, name, target):
    need_compiler(target)
    bare = built_in_targets()[target].model_dump(mode="json") | {"constraints": []}
    result = rewrite(REFUSALS / name, target=bare, compiler="required", strict=True)
    assert (result.failure, ask(target, result.path).status) == (None, "whole")


def test_a_cure_that_verification_withdraws_is_replaced_by_its_rival(search, monkeypatch):
    """The profile's cure is made to negate its operand."""
    no_gather = {"name": "g", "test": "no-ops", "ops": ["Gather"], "reason": "No", "cured_by": ["gather-to-reshape"]}
    options = {"faults": {"refuses": "Gather"}, "target": KNOWS_NOTHING | {"constraints": [no_gather]}}
    assert search(GATHER, **options).report.passes.count("gather-to-slice") == 0
    reshape = OnnxBuilder.single_reshape
    monkeypatch.setattr(
        OnnxBuilder, "single_reshape", lambda self, x, *a, **k: reshape(self, self.op("Neg", [x], "wrong"), *a, **k)
    )
    result = search(GATHER, **options)
    assert (status(result), result.verdict, result.ops["Neg"]) == ("whole", "identical", 0)
    assert result.changes("gather-to-slice")


def test_a_change_after_which_nothing_runs_is_no_cure_for_wrong_results(search):
    result = search(chain(ops={2: "Neg"}), faults={"miscomputes": "Neg", "cannot_run": "Mul"})
    assert (result.failure.kind, result.path) == ("device-wrong", None)

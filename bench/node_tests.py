"""ONNX's own node tests, through the passes: `python -m bench.node_tests [--verify] [--way WAY] [--part I/N]`.

Each is rewritten as it is, with all inputs but the first as constants, and with dynamic sizes. The last two also ask
for each output's Shape, so that a wrongly inferred size shows. A fourth way declares a test to be of an
older opset, and has it raised again. The judge is the differential fuzzer's.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, defs, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

from bench.differential.onnx.runtime import why_invalid
from bench.differential.runner import Tally, Trial, try_cases
from bench.differential.subject import Case, Feeds
from core.formats.onnx.ops import FIRST_NUMPY_OPSET, SEEDED
from core.graph.tensor import Array

WAYS = ("as-is", "constants", "dynamic", "raised")
_LAST_OPSET_WITH_ALL_KERNELS = 21
_OPTIONS = {"passes": ["simplify", "normalize"]}


def node_tests() -> list[TestCase]:
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def _arrays(test: TestCase) -> list[Array] | None:
    given: list[Any] = list((test.data_sets or [])[0][0])
    arrays = [numpy_helper.to_array(item) if isinstance(item, TensorProto) else item for item in given]
    return [np.asarray(a) for a in arrays] if all(isinstance(a, np.ndarray | np.generic) for a in arrays) else None


def _repeats(model: ModelProto) -> bool:
    return not any(
        node.op_type in SEEDED and (node.op_type != "Dropout" or len(node.input) > 2) for node in model.graph.node
    )


def case_of(test: TestCase, way: str) -> Case:
    assert test.model is not None
    model = ModelProto()
    model.CopyFrom(test.model)
    if (arrays := _arrays(test)) is None or not _repeats(model):
        return Case(model.SerializeToString(), _OPTIONS, [])  # Only the verifier can judge it.
    feeds = dict(zip((info.name for info in model.graph.input), arrays, strict=True))
    all_feeds: list[Feeds] = [feeds]
    if way == "constants":
        _make_constant(model, feeds, list(feeds)[1:])
    if way == "dynamic":
        _make_constant(model, feeds, [name for name in list(feeds)[1:] if _is_argument(feeds[name])])
        _make_dynamic(model)
        all_feeds += _at_other_sizes(feeds, can_be_empty=len(feeds) == 1 or b"Concat" not in model.SerializeToString())
    if way != "as-is":
        _ask_for_shapes(model)
    is_half = any(info.type.tensor_type.elem_type == TensorProto.FLOAT16 for info in test.model.graph.input)
    return Case(model.SerializeToString(), _OPTIONS, all_feeds, is_rounded_freely=is_half)


def _is_argument(array: Array) -> bool:
    """Whether it looks like axes, sizes or a scale, and not like data."""
    return array.ndim == 0 or (array.ndim == 1 and array.size <= 8 and array.dtype == np.int64)


def _make_constant(model: ModelProto, feeds: dict[str, Array], names: list[str]) -> None:
    model.ir_version = max(model.ir_version, 4)
    model.graph.initializer.extend(numpy_helper.from_array(feeds.pop(name), name) for name in names)
    for info in [info for info in model.graph.input if info.name in names]:
        model.graph.input.remove(info)


def _make_dynamic(model: ModelProto) -> None:
    for info in model.graph.input:
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            dim.dim_param = f"{info.name}_{axis}"
    for info in model.graph.output:
        for dim in info.type.tensor_type.shape.dim:
            dim.Clear()
    del model.graph.value_info[:]


def _at_other_sizes(feeds: Feeds, can_be_empty: bool) -> Iterator[Feeds]:
    """Changes one size wherever it occurs, or in the first input alone.

    onnxruntime's Concat takes an empty operand that does not fit the others, and leaves part of its result unwritten.
    """
    for size in sorted({size for array in feeds.values() for size in array.shape})[:4]:
        for other, names in product((1, size + 1, 0)[: 2 + can_be_empty], (list(feeds), list(feeds)[:1])[: len(feeds)]):
            shapes = {name: [other if held == size else held for held in feeds[name].shape] for name in names}
            yield {**feeds, **{name: np.resize(feeds[name], shape) for name, shape in shapes.items()}}


def _ask_for_shapes(model: ModelProto) -> None:
    if all(entry.domain for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 18))
    for info in [info for info in model.graph.output if info.type.HasField("tensor_type")]:
        model.graph.node.append(helper.make_node("Shape", [info.name], [f"{info.name}/shape"]))
        model.graph.output.append(helper.make_tensor_value_info(f"{info.name}/shape", TensorProto.INT64, [None]))


def sweep(tests: Iterable[TestCase], way: str, verify: bool = False) -> Iterator[Trial]:
    if way == "raised":
        return try_cases("onnx", (named for test in tests for named in _at_older_opsets(test)), verify)
    return try_cases("onnx", ((f"{test.name}, {way}", case_of(test, way)) for test in tests), verify)


def _at_older_opsets(test: TestCase) -> Iterator[tuple[str, Case]]:
    case = case_of(test, "as-is")
    model = ModelProto.FromString(case.model)
    if len(model.graph.node) != 1 or model.graph.node[0].domain:
        return
    newest = min(model.opset_import[0].version, _LAST_OPSET_WITH_ALL_KERNELS)
    for info in model.graph.output:  # The older op may give other sizes.
        for dim in info.type.tensor_type.shape.dim:
            dim.Clear()
    for version in (version for version in _versions()[model.graph.node[0].op_type] if version < newest):
        model.opset_import[0].version = max(version, FIRST_NUMPY_OPSET)
        if why_invalid(older := model.SerializeToString()) is None:
            # A runtime may have another kernel for the newer op.
            raised = Case(older, {"passes": [], "opset": newest}, case.feeds, is_rounded_freely=True)
            yield f"{test.name}, from {version}", raised


@cache
def _versions() -> dict[str, list[int]]:
    versions: dict[str, list[int]] = defaultdict(list)
    for schema in defs.get_all_schemas_with_history():
        versions[schema.name].append(schema.since_version)
    return versions


def main() -> None:
    parser = argparse.ArgumentParser(description="Puts ONNX's node tests through the passes.")
    parser.add_argument("--verify", action="store_true", help="also count the verifier's verdicts and withdrawals")
    parser.add_argument("--way", choices=WAYS, action="append")
    parser.add_argument("--part", default="1/1", metavar="I/N", help="every Nth test, from the Ith on")
    given = parser.parse_args()
    first, step = map(int, given.part.split("/"))
    tests, has_faults = node_tests()[first - 1 :: step], False
    for way in given.way or WAYS:
        tally = Tally.of(sweep(tests, way, given.verify))
        print(f"{way}: {len(tests)} tests", tally, sep="\n", flush=True)
        has_faults |= bool(tally.faults)
    sys.exit(has_faults)


if __name__ == "__main__":
    main()

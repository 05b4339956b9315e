"""Writes a Loop or a Scan out pass by pass. Integers that inference knows become constants, which decide the count."""

from collections.abc import Sequence

import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.formats.onnx.ops import FIRST_SCAN_WITHOUT_BATCH
from core.graph.contents import ints_in
from core.graph.graph import Graph, Node, Value
from core.graph.proposals import Declined, Replace
from core.graph.shapes import is_static
from core.rules.helpers.formula import rank_of, sizes_of

_MOST_NODES = 10_000


@rule(
    "unroll-onnx-loop",
    "A Loop whose count is known, or a Scan over a static length, becomes one copy of its body for each pass.",
    on=("Loop", "Scan"),
    formats=ONNX,
    floats_only=True,
    refines_shapes=True,
    examples=[
        """g (float[3,2] x, float[2] s) => (float[2] y, float[3,2] z) <int64 n = {3}, bool yes = {1}> {
        y, z = Loop(n, yes, s) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] t, float[2] u) {
            d = Identity(c) r = Gather(x, i) t = Add(a, r) u = Tanh(t) }>
    }""",
        """g (float[2,3] x, float[2] s) => (float[2] y, float[3,2] z) {
        y, z = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            body = b (float[2] a, float[2] r) => (float[2] t, float[2] u) { t = Add(a, r) u = Tanh(t) }>
    }""",
    ],
)
def unroll_onnx_loop(node: Node, ctx: Context) -> Replace:
    if fault := ctx.ops.why_malformed(node):
        raise Declined(f"it {fault}")
    body = _Body(node, ctx)
    states, passes = (_run_loop if node.op == "Loop" else _run_scan)(node, body, ctx)
    if not passes:
        raise Declined("it never runs")
    count = len(passes[0])
    axes, backwards = (node.attrs.get(f"scan_output_{name}", [0] * count) for name in ("axes", "directions"))
    stacks = [
        _stacked([results[port] for results in passes][:: -1 if backwards[port] else 1], axes[port], node.name, ctx)
        for port in range(count)
    ]
    # A state may be an operand, or stand twice, and each result needs a name of its own.
    finals = [ctx.build.op("Identity", [state], f"{node.name}/final") for state in states]
    results = [new if old.uses else None for old, new in zip(node.outputs, [*finals, *stacks], strict=False)]
    return Replace(results, f"Unrolled its {len(passes)} passes")


class _Body:
    def __init__(self, loop: Node, ctx: Context) -> None:
        self._graph: Graph = loop.subgraphs[0]
        self._nodes, self._ctx, self._name, self._passes = self._graph.ordered(), ctx, loop.name, 0
        if unfit := next((node for node in self._nodes if ctx.ops.signature(node) is None), None):
            raise Declined(f"its body holds {unfit.op} {unfit.name!r}, which is random, custom or has a body itself")
        self._constants = {v: Value(v.name, v.dtype, v.shape, v.constant) for v in self._graph.constants}

    def run(self, arguments: Sequence[Value]) -> list[Value]:
        self._passes += 1
        if self._passes * max(len(self._nodes), 1) > _MOST_NODES:
            raise Declined(f"it would take more than {_MOST_NODES:,} nodes")
        copies = self._constants | dict(zip(self._graph.inputs, arguments, strict=True))
        for node in self._nodes:
            inputs = [value and self._copy_of(value, copies) for value in node.inputs]
            name = f"{self._name}/{self._passes}/{node.name}"
            results = self._ctx.build.copy(node, inputs, [None] * len(node.outputs), name)
            copies |= zip(node.outputs, map(self._constant_if_known, results), strict=True)
        return [self._copy_of(value, copies) for value in self._graph.outputs]

    def _copy_of(self, value: Value, copies: dict[Value, Value]) -> Value:
        if value.graph is self._graph and value not in copies:
            raise Declined("its body has sparse or text initializers")
        if (found := copies.get(value, value)).dtype is None:
            raise Declined(f"{value.name!r} is a sequence, or of a type that is not known")
        return found

    def _constant_if_known(self, value: Value) -> Value:
        if value.dtype is None or not is_static(value.shape) or not (numbers := ints_in(value)):
            return value
        return self._ctx.build.constant(np.reshape(numbers, value.shape), value.dtype, value.name)


def _run_loop(loop: Node, body: _Body, ctx: Context) -> tuple[list[Value], list[list[Value]]]:
    limit, states = ints_in(loop.input(0)), list(filter(None, loop.inputs[2:]))
    if loop.input(0) and not limit:
        raise Declined("its count is computed; pin the shapes with `input_shapes` if it depends on those")
    goes_on = loop.input(1) or ctx.build.constant(True, bool, f"{loop.name}/true")
    passes: list[list[Value]] = []
    while not limit or len(passes) < limit[0]:
        if not (known := ints_in(goes_on)):
            raise Declined("when it stops depends on its data")
        if not known[0]:
            if loop.input(1) is None:
                raise Declined("it has no condition and its body gives one, on which runtimes disagree")
            break
        goes_on, *results = body.run([ctx.build.constant(len(passes), np.int64, f"{loop.name}/pass"), goes_on, *states])
        states = results[: len(states)]
        passes.append(results[len(states) :])
    return states, passes


def _run_scan(scan: Node, body: _Body, ctx: Context) -> tuple[list[Value], list[list[Value]]]:
    if not ctx.ops.has_opset(FIRST_SCAN_WITHOUT_BATCH):
        raise Declined("before opset 9 it has a batch axis")
    count = scan.attrs["num_scan_inputs"]
    states, scanned = scan.operands[:-count], scan.operands[-count:]
    axes, backwards = (scan.attrs.get(f"scan_input_{name}", [0] * count) for name in ("axes", "directions"))
    length, *others = {sizes_of(value, axis)[0] for value, axis in zip(scanned, axes, strict=True)}
    if others:
        raise Declined("its operands differ in length")
    passes = []
    for step in range(length):
        places = [ctx.build.constant(length - 1 - step if back else step, np.int64, scan.name) for back in backwards]
        items = [
            ctx.build.op("Gather", [value, place], f"{scan.name}/Gather", axis=axis % rank_of(value))
            for value, place, axis in zip(scanned, places, axes, strict=True)
        ]
        results = body.run([*states, *items])
        states = results[: len(states)]
        passes.append(results[len(states) :])
    return states, passes


def _stacked(items: list[Value], axis: int, name: str, ctx: Context) -> Value:
    axis %= rank_of(items[0]) + 1
    pieces = [
        ctx.build.reshape(v, (*(v.shape or ())[:axis], 1, *(v.shape or ())[axis:]), f"{name}/Item") for v in items
    ]
    return ctx.build.op("Concat", pieces, f"{name}/Stack", axis=axis)
